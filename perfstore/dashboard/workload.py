"""What a host had to do: its jobs by stage, and charts of its load, queues and data staging."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from heapq import nlargest

import numpy as np

from perflog.internal.query.algebra import is_
from perflog.internal.query.filter import Not
from perflog.internal.query.summary import Row
from perfstore.dashboard.charts import STEPS, Chart, Line, chart, line, means, rates
from perfstore.jobs.answer import whole_seconds
from perfstore.jobs.sentences import STAGES
from perfstore.query.scope import Scope
from perfstore.rollups import Curve

_MAX_LINES = 8
#: Transfers are totalled for each minute, so no rate can have shorter steps.
_MINUTE = timedelta(minutes=1)

Named = dict[str, Curve]


def stages(host: Scope) -> list[Row]:
    """Where the jobs spent their time, by the stages that ended in the period."""
    timed = host.where(is_("unit", "s"), is_("metric", "jobstage"))
    found = {row["stage"]: row for row in timed.rollup("stage")}
    rows = [found[name] for name in STAGES if name in found]
    whole = sum(max(0, row["sum"]) for row in rows) or 1
    return [{**row, **whole_seconds(row), "share": max(0, row["sum"]) / whole} for row in rows]


def charts(host: Scope, shown: Scope) -> list[Chart]:
    """`shown` is the period as it was asked for, which every chart of the page spans."""
    step = host.step(STEPS)
    found = [*_load(host, step), *_queues(host, step), *_staging(host, max(step, _MINUTE))]
    return [chart(title, shown, unit, lines) for title, unit, lines in found if lines]


def _load(host: Scope, step: timedelta) -> Iterator[tuple[str, str, list[Line]]]:
    one_minute = host.where(is_("metric", "loadavg"), Not(is_("period", "5m", "15m")))
    yield "Load average", "count", [means("1m", [each]) for each in one_minute.curves(step=step)]


def _queues(host: Scope, step: timedelta) -> Iterator[tuple[str, str, list[Line]]]:
    arc, batch = _curves(host, ("arcjobs", "batchjobs"), "state", step)
    both = {"all jobs": list(batch.values()), "ARC's": [arc["INLRMS"]] if "INLRMS" in arc else []}
    yield "In the batch system", "count", [means(*each) for each in both.items() if each[1]]
    for title, states in (("ARC's jobs by state", arc), ("Batch jobs by state", batch)):
        busy = {name: curve for name, curve in states.items() if curve.max.any()}
        yield title, "count", [means(name or "all", [curve]) for name, curve in _largest(busy)]


def _staging(host: Scope, step: timedelta) -> Iterator[tuple[str, str, list[Line]]]:
    names = ("bytestransferred", "filestransferred", "schedulertime", "transfertime")
    sent, files, scheduled, delivered = _curves(host, names, "deliveryhost", step)
    for title, unit, servers in (("Throughput", "B/s", sent), ("Files a second", "count", files)):
        lines = [rates(name or "local", curve, host, step) for name, curve in _largest(servers)]
        yield title, unit, lines
    overheads = [
        _overhead(name or "local", curve, delivered[name])
        for name, curve in _largest(scheduled)
        if name in delivered
    ]
    yield "Scheduler overhead for each transfer", "s", overheads


def _overhead(name: str, scheduled: Curve, delivered: Curve) -> Line:
    """The scheduler's time holds the delivery's, so what is left of it is overhead."""
    times, here, there = np.intersect1d(scheduled.time, delivered.time, return_indices=True)
    whole, own = scheduled.sum / scheduled.count, delivered.sum / delivered.count
    return line(name, times, np.maximum(0, whole[here] - own[there]))


def _curves(host: Scope, metrics: tuple[str, ...], name: str, step: timedelta) -> list[Named]:
    """Each metric's curves, by the value of one parameter."""
    found: dict[str | None, Named] = {metric: {} for metric in metrics}
    for curve in host.where(is_("metric", *metrics)).curves("metric", name, step=step):
        found[curve.labels["metric"]][curve.labels[name] or ""] = curve
    return list(found.values())


def _largest(curves: Named) -> list[tuple[str, Curve]]:
    kept = nlargest(_MAX_LINES, curves, key=lambda name: curves[name].sum.sum())
    return [(name, curves[name]) for name in sorted(kept)]
