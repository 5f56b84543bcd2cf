"""The lines of A-REX and of data staging: `TIME NAME ID [VALUE] N ns`, with tabs between."""

from __future__ import annotations

import re
from datetime import datetime
from functools import lru_cache

from perflog._reading.shape import YEARS, Content, LineError, amount, quantity, untimed
from perflog._record import Record

_AREX_NAME = r"[A-Z]{1,20}(?:-[A-Z]{1,20}){1,4}"
_EXACT = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2})Z\t"
    rf"(?:({_AREX_NAME})\t(\*|[A-Za-z0-9]+)\t([0-9]{{1,15}})|DTR_total\t([0-9]{{1,15}})\t0)"
    r" n[sS]\r?\n"
).fullmatch
_DATA_NAME = re.compile(
    r"(dtr_total|dtr_load|dtrsize|deliverytransfertime|schedulertransfertime)_?(.*)",
    re.IGNORECASE | re.ASCII,
)


def read_exact(line: str) -> Record | None:
    """The fast path, for the two kinds that make up most files. `read` gives the same, slowly."""
    match = _EXACT(line)
    if match is None:
        return None
    stamp, name, jobid, nanoseconds, transfers = match.groups()
    time = _time(stamp)
    if time.year not in YEARS:
        return None
    if transfers:
        count = float(transfers)
        return Record(time, None, None, "data", None, None, "numberofdtr", {}, count, "count")
    params = {} if jobid == "*" else {"jobid": jobid}
    return Record(time, None, None, "arex", None, None, name, params, int(nanoseconds) / 1e9, "s")


def read(text: str) -> Content:
    words = text.split()
    if len(words) > 2 and words[-1].isalpha():
        words[-2:] = [" ".join(words[-2:])]
    if len(words) < 3:
        raise LineError("too few fields: expected a name, an id and a duration")
    name, *middle, last = words
    seconds, unit = quantity(last)
    if unit != "s":
        raise LineError(f"{last[:40]!r} is not a duration with its unit, such as ns")
    if match := _DATA_NAME.fullmatch(name):
        return Content(_data(match[1].lower(), match[2], middle, seconds), whole=True)
    if not re.fullmatch(_AREX_NAME, name.upper()):
        raise LineError(f"{name[:40]!r} is not a name that A-REX or data staging writes")
    (jobid,) = _exactly(1, middle)
    params = {} if jobid == "*" else {"jobid": jobid}
    return Content([untimed("arex", name.upper(), seconds, "s", params)], whole=True)


def _data(kind: str, host: str, middle: list[str], seconds: float) -> list[Record]:
    """All kinds but the scheduler's have their value before a filler of `0 ns`."""
    where = {"deliveryhost": host} if host else {}
    if kind == "schedulertransfertime":
        (dtr,) = _exactly(1, middle)
        return [untimed("data", "schedulertime", seconds, "s", {"dtr": dtr, **where})]
    if kind in ("dtr_total", "dtr_load"):
        count = amount(_exactly(1, middle)[0], "count")
        if kind == "dtr_total":
            return [untimed("data", "numberofdtr", count, "count", where)]
        load = untimed("data", "deliveryload", count, "count", {**where, "period": "5m"})
        return [load] if count >= 0 else []  # -1 is ARC's word for unknown.
    dtr, text = _exactly(2, middle)
    params = {"dtr": dtr, **where}
    if kind == "dtrsize":
        return [untimed("data", "dtrsize", amount(text, "B"), "B", params)]
    seconds = amount(f"{text} ns", "s")
    if seconds == 0:
        return [untimed("data", "transferfailed", 1.0, "count", params)]
    return [untimed("data", "transfertime", seconds, "s", params)]


def _exactly(count: int, middle: list[str]) -> list[str]:
    if len(middle) != count:
        raise LineError(f"expected {count + 3} fields, found {len(middle) + 3}")
    return middle


@lru_cache(maxsize=64)
def _time(stamp: str) -> datetime:
    return datetime.fromisoformat(stamp + "+00:00")
