"""The processor's model and count."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from systemdata.probe import Context, Probe, Value

# The key of the model in /proc/cpuinfo on x86, POWER and Arm.
_MODEL_KEYS = ("model name", "cpu", "CPU part")


def _measure(context: Context) -> Iterator[Value]:
    lines = Path(psutil.PROCFS_PATH, "cpuinfo").read_text(errors="replace").splitlines()
    fields = {key.strip(): text.strip() for key, _, text in (line.partition(":") for line in lines)}
    facts = {
        "model": next((fields[key] for key in _MODEL_KEYS if key in fields), None),
        "cpus": psutil.cpu_count(),
        "cores": psutil.cpu_count(logical=False),
        "machine": os.uname().machine,
    }
    yield Value("cpuinfo", 1, "count", {key: str(fact) for key, fact in facts.items() if fact})


PROBE = Probe("cpuinfo", ("cpuinfo",), _measure)
