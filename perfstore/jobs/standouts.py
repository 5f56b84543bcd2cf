"""The nodes and storage hosts at which most jobs failed, and whether chance explains it."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np

from perflog.internal.query.summary import Row
from perfstore.jobs.table import Jobs
from perfstore.query.jobs import numbered

_MIN_FAILURES = 3
#: The chance that any one of a host's sound nodes is said to stand out is below this.
_FALSE_ALARM = 0.01
#: Among thousands of jobs a small excess is no chance either, and is still not worth a look.
_MIN_RATIO = 2


def nodes(jobs: Jobs, most: int) -> list[Row]:
    """Counts by host and node, for nodes with a failure. Those that stand out come first."""
    rows = [row for row in jobs.counts(("host", "node")) if row["node"]]
    return [row for row in _judged(rows, "failed") if row["failed"]][:most]


def storage_hosts(jobs: Jobs, most: int) -> list[Row]:
    """Counts by storage host, each with the median `seconds` of a job's transfers there.

    Those that stand out come first, then those with failures, and then the slowest.
    """
    rows = [row for row in jobs.counts(("storage",)) if row["storage"]]
    moved = jobs.transfers("storage")
    group, first = numbered(moved.storage.tolist())
    ordered, sizes = moved.value[np.lexsort((moved.value, group))], np.bincount(group)
    middles = ordered[np.cumsum(sizes) - (sizes + 1) // 2].tolist()
    medians = dict(zip(moved.storage[first], middles, strict=True))
    for row in rows:
        row["seconds"] = medians.get(row["storage"], 0)
    rows.sort(key=lambda row: (-row["failedthere"], -row["seconds"]))
    return _judged(rows, "failedthere")[:most]


def _judged(rows: list[Row], failed: str) -> list[Row]:
    """Compare each row with the other rows of its host, or with all others if it names none."""
    peers: Counter[str | None] = Counter()
    jobs, failures = peers.copy(), peers.copy()
    for row in rows:
        peers[row.get("host")] += 1
        jobs[row.get("host")] += row["count"]
        failures[row.get("host")] += row[failed]
    for row in rows:
        host, own, bad = row.get("host"), row["count"], row[failed]
        others = jobs[host] - own
        usual = (failures[host] - bad + 1) / (others + 2)
        row["stands_out"] = (
            others > 0
            and bad >= max(_MIN_FAILURES, _MIN_RATIO * usual * own)
            and _surprise(bad, own, usual) > math.log(peers[host] / _FALSE_ALARM)
        )
    return sorted(rows, key=lambda row: not row["stands_out"])


def _surprise(failures: int, jobs: int, usual: float) -> float:
    """By Chernoff's bound, the chance of so many failures is at most e to the minus this."""
    outcomes = ((failures, usual), (jobs - failures, 1 - usual))
    return sum(seen * math.log(seen / (jobs * chance)) for seen, chance in outcomes if seen)
