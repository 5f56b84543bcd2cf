"""ARC's comma-separated lines, whose parameters have no names and come in the catalogue's order.

TIME, HOST, VERSION, SYSTEM, SUBSYSTEM, SUBSUBSYSTEM, METRIC, PARAMETER..., VALUE
TIME, HOST, VERSION, SCRIPT, STEP, JOBID, duration, VALUE
TIME, HOST, VERSION, dtr, ID, METRIC, VALUE
"""

from __future__ import annotations

import re

from perflog.internal.reading.shapes.own import read_names
from perflog.internal.reading.shapes.scripts import SCRIPT
from perflog.internal.reading.shapes.shape import Content, LineError, amount
from perflog.internal.records.metrics import Metric, find_metric
from perflog.internal.records.record import Record
from perflog.internal.times import EPOCH

#: Other names that these lines use, in lower case and with letters only.
_ALIASES = {
    "finishedjobprocesssingtiming": "finishedjobprocessingtiming",
    "lrmssubmit": "jobsubmissiontiming",
    "jobsubmission": "jobsubmissiontiming",
    "jobscriptcreation": "jobcreationtiming",
    "size": "dtrsize",
    "throughput": "dtrthroughput",
}
_JOB_COUNTS = ("running", "done", "unknown", "failed")
_OPTIONAL = ("deliveryhost", "period", *_JOB_COUNTS)
_NAMED = re.compile(r"[a-z][a-z0-9_]*=")


def read(text: str) -> Content:
    """Read what follows the time and its comma."""
    fields = _in_long_form(text.split(","))
    if len(fields) < 7:
        raise LineError(f"too few fields: expected 9, found {len(fields) + 1}")
    *names, name = read_names([field.strip(" \t") for field in fields[:6]])
    metric = _metric(name)
    if metric is None:
        raise LineError(f"{name[:40]!r} is not in the catalogue, so it needs key=value parameters")
    keys = metric.parameters + (_JOB_COUNTS if metric.name == "jobhandlingtiming" else ())
    arguments = fields[6:]
    if metric.role == "fact" and not _ends_in_value(arguments, keys):
        value = 1.0
    else:
        arguments, number = _split_value(arguments, keys)
        value = amount(number, metric.unit)
    params = _params(metric, keys, arguments)
    record = Record._make((EPOCH, *names, metric.name, params, value, metric.unit))
    return Content([record], whole=False)


def _in_long_form(fields: list[str]) -> list[str]:
    words = [field.strip().lower() for field in fields[:7]]
    if len(words) > 6 and words[5] == "duration" and (script := SCRIPT.fullmatch(words[2])):
        names = ["backends", script[0], "-", fields[3]]
        return [*fields[:2], *names, script[1], fields[4], *fields[6:]]
    if len(words) > 5 and words[2] == "dtr":
        return [*fields[:2], "data", "-", "-", fields[4], fields[3], *fields[5:]]
    return fields


def _metric(name: str) -> Metric | None:
    letters = re.sub("[^a-z]", "", name.lower())
    return find_metric(name) or find_metric(_ALIASES.get(letters, letters))


def _ends_in_value(facts: list[str], keys: tuple[str, ...]) -> bool:
    """Whether a line of facts, such as `opsys`, has its value. That is always 1, and optional."""
    if len(facts) > len(keys):
        return True
    last = facts[-1].strip().lower()
    return last == "1 count" or (last == "1" and keys[len(facts) - 1] not in ("cpus", "cores"))


def _split_value(fields: list[str], keys: tuple[str, ...]) -> tuple[list[str], str]:
    """Take the value off the end. `0,4` is one number if no parameter needs the `0`."""
    *arguments, last = fields
    if arguments and last[:1].isdigit() and arguments[-1].strip().lstrip("+-").isdigit():
        needed = len([key for key in keys if key not in _OPTIONAL])
        if keys[-2:] == ("scope", "jobid") and "all" in map(str.strip, arguments[1:2]):
            needed -= 1
        if len(arguments) > needed and "." not in last:
            return arguments[:-1], f"{arguments[-1].strip()},{last.strip()}"
    return arguments, last.strip()


def _params(metric: Metric, keys: tuple[str, ...], arguments: list[str]) -> dict[str, str]:
    if keys[-1:] == ("command",) and len(arguments) > len(keys):
        arguments = [*arguments[: len(keys) - 1], ",".join(arguments[len(keys) - 1 :])]
    params = {}
    for index, argument in enumerate(map(str.strip, arguments)):
        if _NAMED.match(argument):
            key, _, text = argument.partition("=")
            params[key] = text
        elif argument in ("", "-"):
            continue
        elif index < len(keys):
            params[keys[index]] = argument.lower() if keys[index] == "lrms" else argument
        else:
            expected = ", ".join(keys) or "none"
            raise LineError(f"too many parameters for {metric.name}, which has: {expected}")
    if metric.name == "deliveryload":
        params.setdefault("period", "1m")
    return params
