"""What a change of version did to a timing, across the hosts that made it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from statistics import fmean, median
from typing import NamedTuple

from perflog.internal.query.summary import Row
from perfstore.query.releases.sentences import MIN_HOSTS
from perfstore.query.releases.shifts import Shift, Timing

#: This share of the hosts, at each end, has no say in the ratio.
_TRIMMED_SHARE = 0.2
#: More hosts do not average out an error that they share. So the interval is widened by the
#: precision of the roll-ups, and by this share of what the load was taken to explain.
_PRECISION, _LOAD_DOUBT = 0.02, 0.25


class HostUpgrade(NamedTuple):
    """One host's change of version, which may be to an older one."""

    host: str
    old: str
    new: str
    time: datetime


class Effect(NamedTuple):
    old: str
    new: str
    timing: Timing
    #: One for each host, the most slowed first.
    hosts: Sequence[tuple[HostUpgrade, Shift]]
    ratio: float
    low: float | None
    high: float | None

    def as_row(self) -> Row:
        system, metric = self.timing
        names = {"from": self.old, "to": self.new, "system": system, "metric": metric}
        figures = {"ratio": self.ratio, "low": self.low, "high": self.high}
        return {**names, "hosts": len(self.hosts), **figures}


def effects(measured: Iterable[tuple[HostUpgrade, Mapping[Timing, Shift]]]) -> list[Effect]:
    """The largest first. A host that made the same change twice counts once, with its last."""
    groups: dict[tuple[str, str, Timing], dict[str, tuple[HostUpgrade, Shift]]] = defaultdict(dict)
    for upgrade, shifts in sorted(measured, key=lambda each: each[0].time):
        for timing, shift in shifts.items():
            groups[upgrade.old, upgrade.new, timing][upgrade.host] = upgrade, shift
    found = []
    for key, by_host in sorted(groups.items()):
        hosts = sorted(by_host.values(), key=lambda each: -each[1].change)
        found.append(Effect(*key, hosts, *_ratio([shift for _, shift in hosts])))
    return sorted(found, key=lambda effect: -abs(math.log(effect.ratio)))


def _ratio(shifts: Sequence[Shift]) -> tuple[float, float | None, float | None]:
    """The trimmed mean, with Tukey and McLaughlin's 95 % interval."""
    changes = sorted(shift.change for shift in shifts)
    if len(changes) < MIN_HOSTS:
        # Of two hosts, either may have had an incident. Only what both show counts.
        return math.exp(median([*changes, 0] if len(changes) == 2 else changes)), None, None
    cut = int(_TRIMMED_SHARE * len(changes))
    kept = changes[cut:-cut]
    winsorised = [*kept, *cut * (kept[0], kept[-1])]
    middle = fmean(winsorised)
    squares = sum((change - middle) ** 2 for change in winsorised)
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    shared = _PRECISION + _LOAD_DOUBT * abs(median(shift.load for shift in shifts))
    centre, reach = fmean(kept), _student(len(kept) - 1) * error + shared
    low = centre - reach - median(shift.below for shift in shifts)
    high = centre + reach + median(shift.above for shift in shifts)
    return math.exp(centre), math.exp(low), math.exp(high)


def _student(freedom: int) -> float:
    """The 97.5th percentile of Student's t, by Fisher's series: within 1 % from 2 degrees up."""
    terms = (1.96, 2.3723, 2.8225, 2.5558, 1.5895)
    return float(sum(term / freedom**power for power, term in enumerate(terms)))
