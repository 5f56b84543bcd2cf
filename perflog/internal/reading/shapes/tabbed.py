"""The lines of A-REX and of data staging: `TIME NAME ID [VALUE] N ns`, with tabs between."""

from __future__ import annotations

import re
from datetime import datetime
from functools import lru_cache

from perflog.internal.reading.shapes.shape import (
    YEARS,
    Content,
    LineError,
    amount,
    quantity,
    untimed,
)
from perflog.internal.records.record import Record

_is_arex_name = re.compile(r"[A-Z]{1,20}(?:-[A-Z]{1,20}){1,4}").fullmatch
_WHOLE = "([0-9]{1,15})"
_EXACT = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2})Z\t"
    rf"([A-Za-z_.0-9-]+)\t([A-Za-z0-9.*]+)\t(?:{_WHOLE}\t)?{_WHOLE} n[sS]\r?\n"
).fullmatch
_DATA_NAME = re.compile(
    r"(dtr_total|dtr_load|dtrsize|deliverytransfertime|schedulertransfertime)_?(.*)",
    re.IGNORECASE | re.ASCII,
)


def read_exact(line: str) -> Record | None:
    """The fast path, for the kinds that make up most files. `read` gives the same, slowly."""
    match = _EXACT(line)
    if match is None:
        return None
    stamp, name, subject, number, nanoseconds = match.groups()
    time = _time(stamp)
    if time.year not in YEARS:
        return None
    if number is None and _is_arex_name(name):
        value, params = int(nanoseconds) / 1e9, {} if subject == "*" else {"jobid": subject}
        return Record(time, None, None, "arex", None, None, name, params, value, "s")
    kind, _, host = name.partition("_")
    if number is None and name == "DTR_total" and subject.isdigit() and len(subject) < 16:
        value = float(subject)
        return Record(time, None, None, "data", None, None, "numberofdtr", {}, value, "count")
    if number is None and kind == "SchedulerTransferTime":
        metric, value, unit = "schedulertime", int(nanoseconds) / 1e9, "s"
    elif number and kind == "DTRSize":
        metric, value, unit = "dtrsize", float(number), "B"
    elif number and kind == "DeliveryTransferTime" and int(number):
        metric, value, unit = "transfertime", int(number) / 1e9, "s"
    else:
        return None
    params = {"dtr": subject, "deliveryhost": host} if host else {"dtr": subject}
    return Record(time, None, None, "data", None, None, metric, params, value, unit)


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
    if not _is_arex_name(name.upper()):
        match = _DATA_NAME.fullmatch(name)
        if match is None:
            raise LineError(f"{name[:40]!r} is not a name that A-REX or data staging writes")
        return Content(_data(match[1].lower(), match[2], middle, seconds), whole=True)
    (jobid,) = _exactly(1, middle)
    params = {} if jobid == "*" else {"jobid": jobid}
    return Content([untimed("arex", name.upper(), seconds, "s", params)], whole=True)


def _data(kind: str, host: str, middle: list[str], seconds: float) -> list[Record]:
    """Data staging's records. All but SchedulerTransferTime end in a meaningless `0 ns`."""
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
