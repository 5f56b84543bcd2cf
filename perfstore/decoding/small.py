"""Reading the common lines of a small segment, where starting a DuckDB query would cost more.

The reader gives the meaning of the first line with each name. Later lines with that name differ
from it only in their time, their id and their number, so no record is built for them.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from perflog.internal.reading.shapes import own, tabbed
from perflog.internal.reading.shapes.shape import YEARS
from perfstore.decoding.batch import Batch
from perfstore.decoding.context import DecodeContext
from perfstore.decoding.rows import PLACES_IN_LINE, PackedRow, Series, pack, series_of, to_micros


class _Shape(NamedTuple):
    #: Its groups are the minute, the second, the name, the id, the number and the unit.
    match: Callable[[str], re.Match[str] | None]
    #: What stands before the id in packed parameters.
    prefix: str
    divisor: float


class _Meaning(NamedTuple):
    series: int
    #: The packed parameters that follow the id.
    suffix: str


def _shape(pattern: str, prefix: str = "", divisor: float = 1) -> _Shape:
    whole = rf"(\d{{4}}-\d\d-\d\dT\d\d:\d\d):{pattern}\r?"
    return _Shape(re.compile(whole, re.ASCII).fullmatch, prefix, divisor)


_SECOND = r"([0-5]\d)Z\t"
_SERVER = r"_[\w.-]{0,255}+"
_ID = r"([A-Za-z0-9.]{1,255}+)"
# Up to 15 digits are exact as a double. A transfer that took 0 ns has failed, and is not matched.
_WHOLE, _POSITIVE = r"(\d{1,15}+)", r"([1-9]\d{0,14}+)"
_NS = " (n[sS])"
# A parameter that `pack` spells the same way: printable ASCII without %, comma or semicolon.
# No line of up to 15 of them is past `MAX_PARAMS_BYTES`.
_PAIR = r"[\w.-]{1,255}+=(?! )[ -$&-+\--:<-~]{0,255}+(?<! )"
_NAMES = r"((?:[ -+\--~]{1,200}+, ){6})"
_NUMBER = r"(-?\d{1,30}+(?:\.\d{1,30}+)?(?:e[+-]?\d\d?)?)"

_QUEUE = _shape(rf"{_SECOND}(DTR_total)\t(){_WHOLE}\t0{_NS}")
_AREX = _shape(rf"{_SECOND}([A-Z-]{{1,99}}+)\t(?:\*|{_ID})\t{_WHOLE}{_NS}", ";jobid=", 1e9)
_OWN = _shape(
    rf"([0-5]\d\.\d{{6}})Z, {_NAMES}(?:-|({_PAIR}(?:;{_PAIR}){{0,14}})), {_NUMBER} ([a-zB/]+)", ";"
)
#: The shapes of data.perflog, by the four characters after the time.
_DATA = {
    "DTR_": _QUEUE,
    "DTRS": _shape(rf"{_SECOND}(DTRSize)\t{_ID}\t{_WHOLE}\t0{_NS}", ";dtr="),
    "Deli": _shape(
        rf"{_SECOND}(DeliveryTransferTime{_SERVER})\t{_ID}\t{_POSITIVE}\t0{_NS}", ";dtr=", 1e9
    ),
    "Sche": _shape(
        rf"{_SECOND}(SchedulerTransferTime{_SERVER})\t{_ID}\t{_WHOLE}{_NS}", ";dtr=", 1e9
    ),
}
_SECONDS = {f":{second:02}Z\t": second * 10**6 for second in range(60)}


def take_small(data: bytes, context: DecodeContext, batch: Batch) -> list[tuple[int, bytes]]:
    """Add the lines of the common shapes to `batch`, and return the others with their numbers."""
    series: dict[Series, int] = {}
    meanings: dict[tuple[str, str], _Meaning | None] = {}
    # Half of all lines give the length of the transfer queue, and repeat an earlier line's end.
    repeats: dict[str, tuple[int, float]] = {}
    minute, start = "", None
    rows: list[PackedRow] = []
    others = []
    # The patterns match only ASCII, and Latin-1 gives every other line its bytes back.
    *lines, unended = data.decode("latin-1").split("\n")
    for number, line in enumerate(lines, 1):
        place, rest = number * PLACES_IN_LINE, line[21:]
        if rest in repeats and start and line[:16] == minute and line[16:21] in _SECONDS:
            known, value = repeats[rest]
            rows.append((place, known, start + _SECONDS[line[16:21]], "", value))
            continue
        shape = _DATA.get(rest[:4], _AREX) if line[19:20] == "Z" else _OWN
        if match := shape.match(line):
            minute, second, name, subject, amount, unit = match.groups()
            start, params = _micros(minute), shape.prefix + subject if subject else ""
            if start is not None and (name, unit) not in meanings:
                meanings[name, unit] = _meaning(line, params, context, series)
            if start is not None and (meaning := meanings[name, unit]):
                time, value = start + round(float(second) * 1e6), float(amount) / shape.divisor
                rows.append((place, meaning.series, time, params + meaning.suffix, value))
                if shape is _QUEUE:
                    repeats[rest] = meaning.series, value
                continue
        others.append((number, f"{line}\n".encode("latin-1")))
    if unended:
        others.append((len(lines) + 1, unended.encode("latin-1")))
    if rows:
        batch.add_rows(list(series), rows)
    return others


def _meaning(
    line: str, params: str, context: DecodeContext, series: dict[Series, int]
) -> _Meaning | None:
    """Number the line's series, or give `None` to leave all lines with its name to the reader."""
    try:
        record = own.read_exact(line + "\n") or tabbed.read_exact(line + "\n")
    except ValueError:
        return None
    # One jobmon line can hold a whole job file, which the reader turns into many records.
    if record is None or record.system == "jobmon":
        return None
    number = series.setdefault(series_of(context.stored(record)), len(series))
    return _Meaning(number, pack(record.params)[len(params) :])


@lru_cache(maxsize=1024)
def _micros(minute: str) -> int | None:
    try:
        time = datetime.fromisoformat(minute + "Z")
    except ValueError:
        return None
    return to_micros(time) if time.year in YEARS else None
