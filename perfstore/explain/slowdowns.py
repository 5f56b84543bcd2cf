"""A host's timings against the period before, and the host samples that moved with them.

The tests count time steps and not records: records close in time are slow together, so with
thousands of them every hiccup would pass for a change.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from statistics import fmean
from typing import NamedTuple

from perflog._filter import And, Filter, Not, Or
from perflog._summary import Row
from perfstore.explain.ranks import chance_of_correlation, chance_of_rise, rank_correlation
from perfstore.explain.scope import TIMINGS, Scope, is_

_STEPS = 60
_FEWEST_STEPS = 5
_LEAST_RATIO = 1.25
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
    """Summary rows by the time of their step."""

    before: dict[str, Row]
    after: dict[str, Row]

    def values(self, statistic: str) -> tuple[list[float], list[float]]:
        before, after = ([row[statistic] for row in rows.values()] for rows in self)
        return before, after


def slowdowns(period: Scope, host: str, *where: Filter | None) -> list[Row]:
    """The timings that slowed, worst first. `where` narrows the timings, not the samples."""
    period = period.where(is_("host", host))
    step = period.step(_STEPS)
    timings, by = period.where(TIMINGS, *where), ("system", "metric")
    series = _series(timings, by, step)
    wholes = [{_key(row, by): row for row in s.summary(*by)} for s in (timings.before(), timings)]
    findings = []
    for key, steps in series.items():
        before, after = wholes[0].get(key), wholes[1].get(key)
        if before and after and (rise := _rise(steps, before, after, _FALSE_ALARM / len(series))):
            findings.append((rise, steps, before, after))
    if not findings:
        return []
    sampled = period.where(is_("metric", *_SAMPLED), Not(_ECHOES))
    samples = _series(sampled, ("metric", *_INSTANCE), step)
    return [
        {
            "host": host,
            "system": after["system"],
            "metric": after["metric"],
            "statistic": statistic,
            "ratio": ratio,
            "before": _figures(before),
            "after": _figures(after),
            "moved_with": _moved_with(steps, statistic, samples.values()),
        }
        for (ratio, statistic), steps, before, after in sorted(findings, key=lambda f: -f[0][0])
    ]


def _key(row: Row, by: Iterable[str]) -> tuple[str | None, ...]:
    return tuple(row[name] for name in (*by, "unit"))


def _series(period: Scope, by: tuple[str, ...], step: timedelta) -> dict[object, _Series]:
    found: dict[object, _Series] = defaultdict(lambda: _Series({}, {}))
    for side, scope in enumerate((period.before(), period)):
        for row in scope.summary(*by, step=step):
            found[_key(row, by)][side][row["time"]] = row
    return {key: each for key, each in found.items() if min(map(len, each)) >= _FEWEST_STEPS}


def _rise(steps: _Series, before: Row, after: Row, chance: float) -> tuple[float, str] | None:
    """How far the median rose, or failing that the tail, if by more than chance would have it."""
    for statistic in ("p50", "p95"):
        # ARC's scripts round to the millisecond, so a quick step can take 0 s.
        ratio = after[statistic] / (before[statistic] if before[statistic] > 0 else 0.0005)
        if ratio >= _LEAST_RATIO and chance_of_rise(*steps.values(statistic)) < chance / 2:
            return min(ratio, 1e12), statistic
    return None


def _figures(row: Row) -> Row:
    return {name: row[name] for name in ("count", "p50", "p95")}


def _moved_with(timing: _Series, statistic: str, samples: Iterable[_Series]) -> list[Row]:
    """Those that also follow the timing within each period come first: a mere trend does not."""
    samples = list(samples)
    chance = _FALSE_LEAD / max(1, len(samples))
    leads = [lead for sample in samples for lead in _lead(timing, statistic, sample, chance)]
    return sorted(leads, key=lambda lead: (not lead["in_step"], -abs(lead["correlation"])))


def _lead(timing: _Series, statistic: str, sample: _Series, chance: float) -> Iterator[Row]:
    periods = [
        [(times[step][statistic], levels[step]["mean"]) for step in sorted(times.keys() & levels)]
        for times, levels in zip(timing, sample, strict=True)
    ]
    pairs = [*periods[0], *periods[1]]
    overall, within = rank_correlation(pairs), rank_correlation(*periods)
    before, after = sample.values("mean")
    moved = chance_of_rise(before, after) if overall > 0 else chance_of_rise(after, before)
    if moved < _FALSE_LEAD and chance_of_correlation(overall, len(pairs)) < chance:
        row = next(iter(sample.after.values()))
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
