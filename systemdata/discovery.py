"""Finding the probes and the batch systems, so that a new one needs only its own file."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from types import ModuleType


def modules_in(package: str) -> list[ModuleType]:
    found = pkgutil.iter_modules(sys.modules[package].__path__, f"{package}.")
    return [importlib.import_module(module.name) for module in found]
