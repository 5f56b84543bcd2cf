"""The CPU and memory of ARC's processes, each with the children that it started."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import psutil

from systemdata.counters import two_readings, uptime
from systemdata.probe import Context, NoDataError, Probe, Value

_BACKENDS = ("SLURM", "SLURMPY", "boinc", "condor", "fork", "ll", "lsf", "pbs", "pbspro", "sge")
_PROGRAMS = (
    *("arched", "gridftpd", "slapd", "bdii-update", "CEinfo.pl", "DataStagingDelivery"),
    *("arc-dmc", "arc-file-access", "arc-hostname-resolver", "cache-clean", "jura", "jura-ng"),
    *(f"{step}-{backend}-job" for step in ("submit", "scan", "cancel") for backend in _BACKENDS),
    "perforator",  # As A-REX's helper it would otherwise count as A-REX.
)
# The kernel cuts a name at 15 characters. psutil can restore the rest only for some programs.
_NAMES = {
    **{name[:15]: name for name in reversed(_PROGRAMS)},
    **{name: name for name in _PROGRAMS},
}
_INTERPRETERS = ("sh", "bash", "dash", "perl", "python", "platform-python")


class _Process(NamedTuple):
    #: The nearest of `_PROGRAMS` among the process and its ancestors.
    program: str
    parent: str | None
    #: In seconds since the host booted.
    started: float
    #: Its own CPU time, and that of the children that it has reaped.
    seconds: float
    resident: int


def _program(process: psutil.Process) -> str | None:
    name = process.name()
    if name.rstrip("0123456789.") in _INTERPRETERS:
        arguments = process.cmdline()[1:]
        script = next((word for word in arguments if not word.startswith("-")), "")
        name = "" if "-c" in arguments[:1] else os.path.basename(script)
    return _NAMES.get(name)


def _read() -> dict[str, list[Any]]:
    """ARC's processes, each under its pid and start time, since pids are used again."""
    booted = psutil.boot_time()
    everyone = {}
    for pid in psutil.pids():
        try:
            process = psutil.Process(pid)
            with process.oneshot():
                everyone[pid] = (process, process.ppid(), _program(process))
        except (psutil.Error, OSError):  # It ended, which psutil does not always translate.
            continue

    children: dict[int, list[int]] = {}
    for pid, (_, parent_pid, _) in everyone.items():
        children.setdefault(parent_pid, []).append(pid)
    found = {}
    waiting: list[tuple[int, str | None, str | None]] = [
        (pid, None, None)
        for pid, (_, parent_pid, _) in everyone.items()
        if parent_pid not in everyone
    ]
    while waiting:
        pid, parent, inherited = waiting.pop()
        process, _, own = everyone[pid]
        program, key = own or inherited, None
        if program:
            try:
                started = round(process.create_time() - booted, 2)
                seconds, resident = sum(process.cpu_times()[:4]), process.memory_info().rss
            except (psutil.Error, OSError):
                continue
            key = f"{pid} {started}"
            found[key] = list(_Process(program, parent, started, seconds, resident))
        waiting += [(child, key, program) for child in children.get(pid, ())]
    return found


def _cpu_seconds(
    before: dict[str, _Process], after: dict[str, _Process], since: float
) -> dict[str, float]:
    """The CPU time that each process of `after` has used since `before` was read, at `since`."""
    used = {}
    for key, process in after.items():
        if key in before:
            used[key] = process.seconds - before[key].seconds
        else:
            # An old process that has just taken one of ARC's names used its CPU time earlier.
            used[key] = process.seconds if process.started >= since - 1 else 0.0
    # Reaping a child adds all of its time to the parent's, with the part already counted.
    for key in before.keys() - after.keys():
        ancestor = before[key].parent
        while ancestor is not None and ancestor not in after:
            ancestor = before[ancestor].parent
        if ancestor is not None:
            used[ancestor] -= before[key].seconds
    return used


def _measure(context: Context) -> Iterator[Value]:
    earlier, later, seconds = two_readings(context, _read)
    before = {key: _Process(*fields) for key, fields in earlier.items()}
    after = {key: _Process(*fields) for key, fields in later.items()}
    if all(process.program == "perforator" for process in after.values()):
        raise NoDataError("no ARC process is running")
    cpu: dict[str, float] = {}
    resident: Counter[str] = Counter()
    for key, used in _cpu_seconds(before, after, uptime() - seconds).items():
        program = after[key].program
        cpu[program] = cpu.get(program, 0.0) + max(0.0, used)
        resident[program] += after[key].resident
    for program in sorted(cpu):
        yield Value("arccpuusage", round(cpu[program] / seconds, 4), "ratio", {"process": program})
        yield Value("arcmemory", resident[program], "B", {"process": program})


PROBE = Probe("processes", ("arccpuusage", "arcmemory"), _measure)
