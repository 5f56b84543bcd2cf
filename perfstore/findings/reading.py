"""Reads one host's history from the store's roll-ups."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise

import numpy as np

from perflog.internal.errors import UsageError
from perflog.internal.query.algebra import is_
from perflog.internal.query.filter import And, Filter, Not, Or
from perflog.internal.records.metrics import names_of
from perflog.internal.vitals.samples import METRICS as VITALS
from perfstore.findings.arrays import Floats
from perfstore.findings.busyness import BUSYNESS
from perfstore.findings.history import HOUR, MINUTE, History, Series, Upgrade, time_of
from perfstore.index import Selection, ShortOfMemoryError
from perfstore.rollups import HOLDING, Curve
from perfstore.store import Store

STEP = 5 * MINUTE
#: A host whose records span less than the key is read in shorter steps, to have enough of them.
_SHORT_STEPS = {10 * MINUTE: 5, HOUR: 15, 4 * HOUR: MINUTE}

_JUDGED = Or((is_("unit", "s"), is_("metric", *names_of("failure"))))
_ALWAYS_READ = Or((_JUDGED, is_("metric", "dtrthroughput", "batchjobs", *BUSYNESS, *VITALS)))
#: A clock's offset is stamped with the store's time, so it is read apart from the rest.
ON_HOSTS_CLOCK = Not(is_("metric", "clockoffset"))
_SAMPLES = And(
    (Not(is_("system", "jobmon")), Or((Not(is_("unit", "s")), is_("system", "sysinfo"))))
)


def read_history(
    store: Store,
    host: str,
    since: datetime,
    until: datetime,
    where: Filter | None,
    *,
    short_steps: bool = True,
    metrics: Sequence[str] = (),
) -> History | None:
    """The whole steps up to `until`, or `None` if they hold no record.

    With `short_steps`, records that span only a few hours are read in shorter steps. With
    `metrics`, no others are read.
    """

    def curves(wanted: Filter, step: int) -> list[Curve]:
        wanted = And((wanted, ON_HOSTS_CLOCK))
        selection = Selection(wanted, since, time_of(until.timestamp() // step * step), [host])
        return store.curves(selection, ("system", "metric", *HOLDING), timedelta(seconds=step))

    def finest(wanted: Filter, step: int) -> tuple[int, list[Curve]]:
        try:
            return step, curves(wanted, step)
        except UsageError:  # The store refuses an answer with so many points.
            return HOUR, curves(wanted, HOUR)

    step, found = finest(is_("metric", *metrics) if metrics else _ALWAYS_READ, STEP)
    if not found:
        return None
    first, last = _span(found)
    shorter = next((short for span, short in _SHORT_STEPS.items() if last - first < span), 0)
    # Shorter steps come from the raw records, which have no limit to their series. If those have
    # expired or are too much to read, the roll-ups' steps are all there is.
    if short_steps and shorter and not store.condition([host]).crowded:
        since = time_of(first)
        with suppress(UsageError, ShortOfMemoryError):
            if finer := curves(_ALWAYS_READ, shorter):
                step, found = shorter, finer
                first, last = _span(found)
    size = (last - first) // step + 1

    def on_grid(some: Sequence[Curve]) -> list[Series]:
        return [series for each in some if len((series := _series(each, first, step, size)).at)]

    series = on_grid(found)
    upgrades = [
        Upgrade(at, *(each.name.removeprefix("ARC ") for each in (old, new)))
        for old, new in pairwise(() if metrics else store.versions([host]).get(host, ()))
        if 0 <= (at := int(new.since.timestamp() - first) // step) < size
    ]
    return History(
        host,
        first,
        step,
        size,
        series,
        on_grid(curves(And((_JUDGED, where)), step)) if where else series,
        cache(lambda: on_grid(finest(_SAMPLES, step)[1])),
        upgrades,
        raw=store,
    )


def _span(curves: Sequence[Curve]) -> tuple[int, int]:
    """The times of the first step and the last."""
    first = min(int(curve.time[0]) for curve in curves)
    return first, max(int(curve.time[-1]) for curve in curves)


def _bounded(values: Floats) -> Floats:
    """Absurd values are cut to a size that no sum of them can overflow."""
    return np.where(np.isnan(values), 0, np.minimum(np.maximum(values, -1e30), 1e30))


def _series(curve: Curve, start: int, step: int, size: int) -> Series:
    params = {name: label for name, label in curve.labels.items() if label is not None}
    at = (curve.time - start) // step
    kept = slice(*np.searchsorted(at, (0, size)))
    p50, p95 = _bounded(curve.p50[kept]), _bounded(curve.p95[kept])
    names = params.pop("system"), params.pop("metric"), curve.unit
    count, failed = (each[kept].astype(np.float64) for each in (curve.count, curve.failed))
    return Series(*names, params, at[kept], count, p50, p95, failed if failed.any() else None)
