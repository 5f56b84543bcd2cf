"""Our own line: nine fields, with named parameters and percent-encoding."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Optional

from perflog.internal.reading.shapes.shape import YEARS, Content, LineError, quantity
from perflog.internal.records.line import SYSTEM_NAME, unescape
from perflog.internal.records.metrics import find_metric
from perflog.internal.records.record import Record
from perflog.internal.times import EPOCH

#: Host, version, system, subsystem, subsubsystem and metric.
Names = tuple[Optional[str], Optional[str], str, Optional[str], Optional[str], str]

_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{6}"
_EXACT = re.compile(
    rf"({_TIME})Z, ((?:[^,\0]{{1,200}}, ){{5}}[^,\0]{{1,200}}), ([^,\0]+), "
    r"(-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]{1,3})?) (s|count|B/s|B|ratio)\r?\n"
).fullmatch
_START = re.compile(rf"{_TIME}Z".encode())
_END = re.compile(rb"[-+.,0-9eE]{1,400} [A-Za-z/]{1,7}").fullmatch
_TIME_SIZE = len("2026-12-25T08:53:47.123456Z")


def read_exact(line: str) -> Record | None:
    """The fast path, for a line just as our writers make it. `read` gives the same, slowly."""
    match = _EXACT(line)
    if match is None:
        return None
    stamp, names, pairs, number, unit = match.groups()
    time, value, params = datetime.fromisoformat(stamp + "+00:00"), float(number), _params(pairs)
    if params is None or time.year not in YEARS or not math.isfinite(value):
        return None
    return Record(time, *_usual_names(names), params, value, unit)


def read(fields: Sequence[str]) -> Content | None:
    """Read the fields after the time, if they are ours rather than ARC's positional ones."""
    if len(fields) == 9 and fields[7].lstrip("+-").isdigit() and fields[8][:1].isdigit():
        fields = [*fields[:7], f"{fields[7]},{fields[8]}"]
    params = _params(fields[6]) if len(fields) == 8 else None
    if params is None:
        return None
    names = read_names(fields[:6])
    value, unit = quantity(fields[7])
    whole = unit not in (None, "B")  # `B` may be all that is left of `B/s`.
    if unit is None:
        metric = find_metric(names[-1])
        if metric is None:
            raise LineError(f"the value has no unit, and {names[-1][:40]!r} has no usual one")
        unit = metric.unit
    return Content([Record(EPOCH, *names, params, value, unit)], whole)


def read_names(fields: Sequence[str]) -> Names:
    """The six fields from the host to the metric, with a catalogue metric spelt as it is there."""
    host, version, system, subsystem, subsubsystem, metric = (
        None if field in ("", "-") else unescape(field) for field in fields
    )
    if system is None or not SYSTEM_NAME.fullmatch(system := system.lower()):
        raise LineError(f"{fields[2][:40]!r} cannot name a system")
    if metric is None:
        raise LineError("the metric has no name")
    known = find_metric(metric)
    # Only ARC's systems use the catalogue. An application's metric keeps its letter case.
    if known and system in ("arex", "backends", "data", "infosys", "sysinfo"):
        metric = known.name
    return host, version, system, subsystem, subsubsystem, metric


def last_start(line: bytes) -> int | None:
    """If `line` ends with one of our lines, where that starts: eight commas from the end."""
    first, *others = line.rsplit(b", ", 8)
    start = len(first) - _TIME_SIZE
    if len(others) == 8 and start >= 0 and _START.match(first, start) and _END(others[-1]):
        return start
    return None


@lru_cache(maxsize=1024)
def _usual_names(text: str) -> Names:
    return read_names([field.strip(" \t") for field in text.split(",")])


def _params(field: str) -> dict[str, str] | None:
    params: dict[str, str] = {}
    if field == "-":
        return params
    for pair in field.split(";"):
        key, equals, text = pair.partition("=")
        if not equals:
            if pair.strip(" \t"):
                return None
        elif "%" in pair:
            params[unescape(key.strip(" \t"))] = unescape(text.strip(" \t"))
        else:
            params[key.strip(" \t")] = text.strip(" \t")
    return params
