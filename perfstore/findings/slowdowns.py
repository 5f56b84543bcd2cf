"""A host's timings against the period before, and the host samples that moved with them.

The tests count time steps and not records: records close in time are slow together, so with
thousands of them every hiccup would pass for a change.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from statistics import fmean, median
from typing import NamedTuple

from perflog.internal.query.filter import And, Comparison, Filter, Not, Or
from perflog.internal.query.summary import Row
from perflog.internal.records.record import parse_time
from perflog.internal.records.units import Quantity
from perfstore.findings.ranks import (
    chance_of_correlation,
    chance_of_larger_share,
    chance_of_rise,
    rank_correlation,
)
from perfstore.findings.scope import TIMINGS, Scope, is_

_STEPS = 60
_FEWEST_STEPS = 5
_MOST_SERIES = 300
_MOST_LEADS = 12
_LEAST_RATIO = 1.25
#: ARC's scripts round to the millisecond, so a quick step can take 0 s. It then counts as this.
_INSTANT = 0.0005
#: A timing is held against a sample that is nearer than this, which is how often cron samples.
_NEAR = timedelta(minutes=5)
#: The chance that noise alone gives a finding, shared out among all that is tested.
_FALSE_ALARM = 0.01
#: A sample is only a lead, so it gets the benefit of more doubt.
_FALSE_LEAD = 0.05

_SAMPLED = (
    *("loadavg", "cpuusage", "memavailable", "memfree", "swapused", "arccpuusage", "arcmemory"),
    *("controldirfiles", "controldirentries", "arcjobs", "batchjobs", "numberofdtr"),
    *("deliveryload", "netthroughput"),
)
#: The parameters that tell one series of a sampled metric from another.
_INSTANCE = (
    *("period", "mode", "state", "process", "directory"),
    *("deliveryhost", "interface", "direction"),
)
#: These only say again what the one-minute load and the busy modes say.
_ECHOES = Or((And((is_("metric", "loadavg"), is_("period", "5m", "15m"))), is_("mode", "idle")))


class _Series(NamedTuple):
    """Summary rows by the time of their step, and of each whole period."""

    before: dict[datetime, Row]
    after: dict[datetime, Row]
    wholes: tuple[Row, Row]

    def values(self, statistic: str) -> tuple[list[float], list[float]]:
        sides = self.before, self.after
        before, after = ([rows[time][statistic] for time in sorted(rows)] for rows in sides)
        return before, after


def slowdowns(period: Scope, host: str, *where: Filter | None) -> list[Row]:
    """The timings that slowed, worst first. `where` narrows the timings, not the samples."""
    period = period.where(is_("host", host))
    step = period.step(_STEPS)
    timings = period.where(TIMINGS, *where)
    series = _series(timings, ("system", "metric"), step)
    rises = [
        (*rise, timing)
        for timing in series
        if (rise := _rise(timings, timing, _FALSE_ALARM / len(series)))
    ]
    if not rises:
        return []
    sampled = period.where(is_("metric", *_SAMPLED), Not(_ECHOES))
    samples = list(filter(_varies, _series(sampled, ("metric", *_INSTANCE), step)))
    return [
        {
            "host": host,
            "system": timing.wholes[1]["system"],
            "metric": timing.wholes[1]["metric"],
            "statistic": statistic,
            "ratio": ratio,
            "before": _figures(timing.wholes[0]),
            "after": _figures(timing.wholes[1]),
            "moved_with": _moved_with(timing, statistic, samples),
        }
        for ratio, statistic, timing in sorted(rises, key=lambda rise: -rise[0])
    ]


def _series(period: Scope, by: tuple[str, ...], step: timedelta) -> list[_Series]:
    """Those with the most records, if they have enough steps in both periods."""
    scopes = period.before(), period
    before, after = (scope.largest(_MOST_SERIES, "count", *by) for scope in scopes)
    keys = [key for key in after if key in before]
    sides = [scope.series(keys, *by, step=step) for scope in scopes]
    found = []
    for key in keys:
        early, late = ({parse_time(row["time"]): row for row in side[key]} for side in sides)
        if min(len(early), len(late)) >= _FEWEST_STEPS:
            found.append(_Series(early, late, (before[key], after[key])))
    return found


def _varies(sample: _Series) -> bool:
    before, after = sample.values("mean")
    return len({*before, *after}) > 1


def _rise(timings: Scope, timing: _Series, chance: float) -> tuple[float, str] | None:
    """How far the median rose, or failing that the tail, if by more than chance would have it."""
    for statistic in ("p50", "p95"):
        before, after = (whole[statistic] for whole in timing.wholes)
        before = before if before > 0 else _INSTANT
        if (
            after / before >= _LEAST_RATIO
            and chance_of_rise(*timing.values(statistic)) < chance / 2
            and (
                _steps_are_alike(timing)
                or _chance_of_more_above(timings, timing, math.sqrt(before) * math.sqrt(after))
                < chance / 2
            )
        ):
            return min(after / before, 1e12), statistic
    return None


def _steps_are_alike(timing: _Series) -> bool:
    """A step with more records has a higher p95, and one with fewer a wilder p50, by that alone."""
    fewer, more = sorted(map(median, timing.values("count")))
    return more < 1.5 * fewer


def _chance_of_more_above(timings: Scope, timing: _Series, seconds: float) -> float:
    """That the share of its records that took over `seconds` would grow this much by chance."""
    slow = timings.where(
        *(is_(name, timing.wholes[0][name]) for name in ("system", "metric")),
        Comparison("value", False, ">", Quantity(seconds, "s")),
    )
    before, after = (
        # Records may have come since they were counted.
        (min(sum(row["count"] for row in scope.summary()), whole["count"]), whole["count"])
        for scope, whole in zip((slow.before(), slow), timing.wholes, strict=True)
    )
    return chance_of_larger_share(before, after)


def _figures(row: Row) -> Row:
    return {name: row[name] for name in ("count", "p50", "p95")}


def _moved_with(timing: _Series, statistic: str, samples: Sequence[_Series]) -> list[Row]:
    """Those that also follow the timing within each period come first: a mere trend does not."""
    chance = _FALSE_LEAD / max(1, len(samples))
    leads = [lead for sample in samples for lead in _lead(timing, statistic, sample, chance)]
    leads.sort(key=lambda lead: (not lead["in_step"], -abs(lead["correlation"])))
    return leads[:_MOST_LEADS]


def _matched(
    times: dict[datetime, Row], levels: dict[datetime, Row]
) -> Iterator[tuple[datetime, datetime]]:
    """Steps shorter than the sampler's seldom hold both. Each step is in one pair at most."""
    yield from ((time, time) for time in sorted(times.keys() & levels))
    free = sorted(times.keys() - levels)
    for level in sorted(levels.keys() - times):
        if near := [time for time in free if abs(time - level) < _NEAR]:
            time = min(near, key=lambda time: abs(time - level))
            free.remove(time)
            yield time, level


def _lead(timing: _Series, statistic: str, sample: _Series, chance: float) -> Iterator[Row]:
    periods = [
        [(times[at][statistic], levels[near]["mean"]) for at, near in _matched(times, levels)]
        for times, levels in ((timing.before, sample.before), (timing.after, sample.after))
    ]
    pairs = [*periods[0], *periods[1]]
    overall, within = rank_correlation(pairs), rank_correlation(*periods)
    before, after = sample.values("mean")
    sign = math.copysign(1, overall)
    moved = chance_of_rise(*([sign * level for level in levels] for levels in (before, after)))
    # Over all steps, a correlation drowns a spell that takes up only a few of them.
    highest = max(timing.values(statistic)[0])
    calm, slow = (
        [sign * level for took, level in pairs if (took > highest) is side]
        for side in (False, True)
    )
    together = min(
        chance_of_correlation(overall, len(pairs)),
        chance_of_rise(calm, slow) if calm and slow else 1,
    )
    if moved < _FALSE_LEAD and together < chance / 2:
        row = sample.wholes[1]
        yield {
            "metric": row["metric"],
            "params": {name: row[name] for name in _INSTANCE if row[name] is not None},
            "unit": row["unit"],
            "before": fmean(before),
            "after": fmean(after),
            "correlation": round(overall, 3),
            "in_step": within * overall > 0 and chance_of_correlation(within, len(pairs)) < chance,
            "steps": len(pairs),
        }
