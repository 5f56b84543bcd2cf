"""The distribution and the kernel."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from systemdata.probe import Context, Probe, Value

_RELEASE_FILES = (Path("/etc/os-release"), Path("/usr/lib/os-release"))


def _release() -> dict[str, str]:
    for path in _RELEASE_FILES:
        with suppress(FileNotFoundError):
            pairs = (line.partition("=") for line in path.read_text(errors="replace").splitlines())
            return {key: text.strip().strip("\"'") for key, _, text in pairs}
    return {}


def _measure(context: Context) -> Iterator[Value]:
    release, uname = _release(), os.uname()
    facts = {"name": release.get("PRETTY_NAME"), "kernel": uname.release, "machine": uname.machine}
    yield Value("opsys", 1, "count", {key: fact for key, fact in facts.items() if fact})


PROBE = Probe("opsys", ("opsys",), _measure)
