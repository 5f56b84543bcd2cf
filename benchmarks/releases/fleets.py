"""Simulated fleets whose hosts upgrade on different days, and how well the comparison does."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np

from perfstore.query.releases.effects import HostUpgrade, effects
from perfstore.query.releases.sentences import is_clear
from perfstore.query.releases.shifts import shifts
from perfstore.rollups import Curve
from perfstore.rollups.cells import SLOT_SECONDS, Cells
from perfstore.simulator import SCENARIOS
from perfstore.simulator.element import DAY_MINUTES, Element
from perfstore.simulator.stream import Stream
from perfstore.simulator.streams import COMMANDS, streams

HOSTS = 10
#: The release makes a timing this many times slower or quicker, give or take 3 % on each host.
CHANGE, _CHANGE_SPREAD = 1.2, 0.03
#: What else happens on every host just as it is upgraded. None of it is the release's doing.
SETTINGS = ("nothing", "more work", "other commands", "other files")

_HEALTHY = ("calm", "strong-rhythm", "bursty", "nightly-backup", "many-gaps")
_FAULTS = ("iowait", "everything", "long-queue", "one-command", "drift", "runaway-process")
_START = datetime(2026, 3, 2, tzinfo=UTC)


def score(seed: int) -> Counter[str]:
    """One fleet with no change, a slowdown and a speed-up of every timing.

    Up to three of its hosts have a fault of their own. A third of the faults begin within an hour
    of the upgrade, and all of them last.
    """
    chance = np.random.default_rng([seed, 25])
    setting, faulty = SETTINGS[seed % len(SETTINGS)], chance.integers(4)
    hosts = [_host(seed, number, setting, number < faulty) for number in range(HOSTS)]
    tally: Counter[str] = Counter()
    for ratio in (1, CHANGE, 1 / CHANGE):
        measured = []
        for upgrade, curves in hosts:
            own = ratio * chance.lognormal(0, _CHANGE_SPREAD) if ratio != 1 else 1
            hour = int(upgrade.time.timestamp()) // 3600
            measured.append((upgrade, shifts([_scaled(x, hour, own) for x in curves], hour)))
        for effect in effects(measured):
            is_told = is_clear(effect.as_row())
            if ratio == 1:
                tally.update(unchanged=1, reported=int(is_told))
            else:
                is_found = is_told and (effect.ratio > 1) == (ratio > 1)
                tally.update({"changed": 1, "missed": int(not is_found)})
            is_inside = (effect.low or 0) <= ratio <= (effect.high or math.inf)
            tally.update(intervals=1, outside=int(not is_inside))
    return tally


def hourly(stream: Stream) -> Curve:
    """As the roll-ups give it."""
    series, micros = np.zeros(len(stream.times), np.int64), (stream.times * 1e6).astype(np.int64)
    cells = Cells.of(series, micros, stream.values.astype(np.float64)).coarsened(12)
    (p50,) = cells.percentiles([0.5])
    labels = {"system": stream.system, "metric": stream.metric, **stream.params}
    times = cells.slot * SLOT_SECONDS
    return Curve(labels, stream.unit, times, cells.records, 0 * times, *5 * [p50])


def _host(seed: int, number: int, setting: str, is_faulty: bool) -> tuple[HostUpgrade, list[Curve]]:
    chance = np.random.default_rng([seed, number, 25])
    before, after = chance.uniform(2, 8), chance.uniform(1, 8)
    days = math.ceil(before + after)
    fault_days = after + chance.choice([chance.uniform(-1, 1) / 24, *chance.uniform(-2, 2, 2)])
    end = _START + timedelta(days=chance.uniform(0, 30) + after)
    element = Element([seed, number], end, days, None, 24 * max(fault_days, 0.2), "6")
    onset = round((days - after) * DAY_MINUTES)
    SCENARIOS[element.pick(*(_FAULTS if is_faulty else _HEALTHY))](element)
    if setting == "more work":
        element.work *= element.step(onset, element.between(1.3, 2.5))
    elif setting == "other files":
        element.scale["filesize"] *= element.step(onset, element.between(1 / 4, 4))
    elif setting == "other commands":
        for command in COMMANDS:
            more = element.between(3, 10) if command == "sacct" else element.between(0.2, 1)
            element.rate[command] *= element.step(onset, more)
    return HostUpgrade(f"ce{number}", "6", "7", element.time(onset)), list(_curves(element))


def _curves(element: Element) -> Iterator[Curve]:
    for stream in streams(element):
        if stream.unit == "s" or stream.metric in ("arcjobs", "loadavg", "dtrsize"):
            yield hourly(stream)


def _scaled(curve: Curve, hour: int, ratio: float) -> Curve:
    """The release scales each timing, and so its medians. The load average echoes that."""
    if curve.unit != "s" and curve.labels["metric"] != "loadavg":
        return curve
    return curve._replace(p50=np.where(curve.time >= 3600 * hour, ratio, 1) * curve.p50)
