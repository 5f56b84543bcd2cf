"""The information system's lines: `TIME,HOST,VERSION,infosys,METRIC,A,B,SECONDS[,CALLS]`."""

from __future__ import annotations

from collections.abc import Sequence

from perflog.internal.reading.shapes.shape import Content, LineError, amount, untimed
from perflog.internal.records.metrics import find_metric


def read(fields: Sequence[str]) -> Content | None:
    """Read the fields after the time, if the metric stands right after `infosys`."""
    metric = find_metric(fields[3]) if len(fields) > 3 and fields[2].lower() == "infosys" else None
    if metric is None or metric.name not in ("controldirreadtiming", "lrmscalltiming"):
        return None
    if len(fields) not in (7, 8):
        raise LineError("expected the metric, two parameters and a duration after 'infosys'")
    host, version, _, _, first, second, number, *extra = fields
    params = dict(zip(metric.parameters, (first, second)))
    if extra:
        (calls,) = extra
        if not calls.isdecimal():
            raise LineError(f"{calls[:40]!r} is not a number of calls")
        if calls == "0":  # Never called, so not measured.
            return Content([], whole=False)
        # Only `file` lines have a number of calls. In others, the last comma is a decimal comma.
        if number.isdecimal() and (first.lower() != "file" or calls.startswith("0")):
            number += f".{calls}"
        else:
            params["executions"] = calls
    record = untimed("infosys", metric.name, amount(number, "s"), "s", params)._replace(
        host=host or None, version=f"ARC {version}" if version[:1].isdigit() else version or None
    )
    # ARC's converter, PerfData.pl, writes local time with a false Z.
    return Content([record], whole=False, local=True)
