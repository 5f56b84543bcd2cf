"""Timing records for NorduGrid ARC compute elements.

log = perflog.get_logger("backends", subsystem="scan-slurm-job")
with log.timer("lrmscalltiming", lrms="slurm", command="squeue"):
    ...

for record in perflog.read("perf/backends.perflog"):
    print(record.metric, record.value, record.unit)
"""

from __future__ import annotations

TYPE_CHECKING = False  # Importing `typing` would take longer than all the rest of this module.
if TYPE_CHECKING:
    from perflog import arex, backends, data, infosys, jobmon, stats
    from perflog.internal.errors import PerflogError
    from perflog.internal.reading.stream import read
    from perflog.internal.records.record import Record
    from perflog.internal.writing.logger import Logger, get_logger
    from perflog.internal.writing.timer import Timer

__all__ = [
    "Logger",
    "PerflogError",
    "Record",
    "Timer",
    "arex",
    "backends",
    "data",
    "get_logger",
    "infosys",
    "jobmon",
    "read",
    "stats",
]

_HOMES = {
    "Logger": "internal.writing.logger",
    "PerflogError": "internal.errors",
    "Record": "internal.records.record",
    "Timer": "internal.writing.timer",
    "get_logger": "internal.writing.logger",
    "read": "internal.reading.stream",
}

if not TYPE_CHECKING:  # A type checker would accept any misspelt name if it saw this.

    def __getattr__(name: str) -> object:
        """Load each name on first use, so that a program pays only for the parts that it uses."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = __import__(f"{__name__}.{_HOMES.get(name, name)}", fromlist=["__name__"])
        found = globals()[name] = getattr(module, name) if name in _HOMES else module
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
