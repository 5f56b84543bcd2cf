"""What each host's latest sample says of its unfinished jobs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np

from perflog.internal.records.record import parse_time
from perflog.internal.times import EPOCH
from perfstore.decoding.rows import from_micros
from perfstore.index import Selection
from perfstore.index.columns import Columns
from perfstore.query.jobs import read
from perfstore.query.reader import Reader

#: The states of a job that has not ended, in the order in which it passes through them.
UNFINISHED = ("ACCEPTED", "PREPARING", "SUBMIT", "INLRMS", "CANCELING", "FINISHING")
#: Ten years. A longer timing is a mistake, and could not be placed in time.
MAX_SECONDS = 10 * 365 * 86400
#: Unfinished jobs are looked for this far back at most, unless a sample names them.
MAX_LOOKBACK = timedelta(days=7)

#: How far apart one event can be in a sample, in the accounting database and in A-REX's perflog.
_SLACK = timedelta(minutes=10)
#: A sample can miss a job that arrived this long before its time stamp.
_SAMPLING = timedelta(minutes=1)
#: A sample that is this much older than its host's last record no longer speaks for the host.
_STALE = timedelta(minutes=30)
#: A sample names at least so many of the oldest jobs in each state.
_NAMED = 5
_MAX_REASONS = 5
_NAMING = ("oldestjob", "unfinishedjob")


@dataclass
class JobsSample:
    time: datetime
    #: The `unfinishedjob` records, or `None` from a host whose release names no jobs.
    named: Columns | None
    #: How many jobs ARC had in each unfinished state.
    counts: dict[str, int] = field(default_factory=dict)
    #: The seconds for which the oldest job in each state had been in it.
    oldest: dict[str, int] = field(default_factory=dict)
    #: How many batch jobs, ARC's or not, waited for each of the commonest reasons.
    waiting: dict[str, int] = field(default_factory=dict)
    names_all: bool = False

    def is_without(self, last_seen: datetime) -> bool:
        """Whether ARC no longer had a job that was last seen then, as if it was removed by hand."""
        return self.names_all and last_seen < self.time - _SAMPLING

    def reach(self, states: Collection[str]) -> datetime:
        """How far back to look for the jobs that are in one of these states, and are not named."""
        seconds, named = 0.0, self.named
        for state in states:
            if named is not None:
                ages = sorted(named.value[named.param("state") == state].tolist(), reverse=True)
                if len(ages) < self.counts.get(state, math.inf):
                    youngest = min(ages[:_NAMED], default=self.oldest.get(state, 0))
                    seconds = max(seconds, youngest)
        return self.time - timedelta(seconds=min(seconds, MAX_LOOKBACK.total_seconds())) - _SLACK


def reached_by(
    store: Reader, hosts: Collection[str] | None, since: datetime = EPOCH
) -> dict[str, datetime]:
    """How far the records of each host reach, if they reach `since`. None reaches past now."""
    now, only = datetime.now(UTC), min(hosts) if hosts and len(hosts) == 1 else None
    return {
        row["host"]: min(last, now)
        for row in store.known_hosts(only).values()
        if row["last_record"] and (hosts is None or row["host"] in hosts)
        if (last := parse_time(row["last_record"])) >= since
    }


def latest_samples(store: Reader, reached: Mapping[str, datetime]) -> dict[str, JobsSample]:
    """The sample of each host that has one near the time that its records have `reached`."""
    # Hosts that are up to date share one read, and one that fell silent does not lengthen it.
    ages: dict[int, list[str]] = defaultdict(list)
    latest = max(reached.values(), default=None)
    for host, time in reached.items():
        ages[((latest or time) - time) // _STALE].append(host)
    samples = {}
    for hosts in ages.values():
        recent = Selection(None, min(reached[host] for host in hosts) - _STALE, None, hosts)
        records, _ = read(store, recent, *_NAMING, "arcjobs", "batchjobs", "batchwaiting")
        positions = defaultdict(list)
        for position, host in enumerate(records.host.tolist()):
            positions[host].append(position)
        for host, own in positions.items():
            if sample := _sample(records.take(np.array(own))):
                samples[host] = sample
    return samples


def _sample(records: Columns) -> JobsSample | None:
    """The records of one probe share a time. A probe writes nothing for what is not there."""

    def latest(metric: str, *written_with: str) -> Columns:
        times = records.time[np.isin(records.metric, (metric, *written_with))]
        return records.take((records.metric == metric) & (records.time == times.max(initial=0)))

    def by(key: str, own: Columns) -> dict[str, int]:
        amounts = np.clip(own.value, 0, 1e9).astype(int).tolist()
        return dict(zip(own.param(key), amounts, strict=True))

    totals = records.take(records.metric == "arcjobs")
    oldest, named = latest(*_NAMING), latest(*reversed(_NAMING))
    times = np.concatenate((oldest.time, named.time))
    if not (len(times) or len(totals)):
        return None
    reasons = Counter(by("reason", latest("batchwaiting", "batchjobs")))
    waiting = dict(reasons.most_common(_MAX_REASONS))
    counts = {state: jobs for state, jobs in by("state", totals).items() if state in UNFINISHED}
    if not len(times):
        return JobsSample(from_micros(int(totals.time[-1])), None, counts, {}, waiting)
    time = from_micros(int(times[0]))
    # The totals come from another probe, which may have failed this time.
    is_counted = bool(counts) and abs(from_micros(int(totals.time[-1])) - time) < _SAMPLING
    names_all = is_counted and len(named) >= sum(counts.values())
    return JobsSample(time, named, counts, by("state", oldest), waiting, names_all)
