"""The nodes and storage hosts at which most jobs failed, and whether chance explains it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from perflog.internal.query.summary import Row
from perfstore.jobs.fields import Order
from perfstore.jobs.table import JobTable, Mask, Tally, in_order
from perfstore.query.jobs import numbered

_MIN_FAILURES = 3
#: The chance that any one of a host's sound nodes is said to stand out is below this.
_FALSE_ALARM = 0.01
#: Among thousands of jobs a small excess is no chance either, and is still not worth a look.
_MIN_RATIO = 2

Ints = NDArray[np.int64]


def nodes(jobs: JobTable, most: int) -> list[Row]:
    """Counts by host and node, for nodes with a failure. Those that stand out come first."""
    tally = jobs.tally(("host", "node"))
    tally = _kept(tally, tally["node"] != "")
    tally["stands_out"] = stand_out(tally["failed"], tally["count"], numbered(tally["host"])[0])
    worst = np.lexsort((-tally["failed"], ~tally["stands_out"]))[:most]
    tally = _kept(tally, worst[tally["failed"][worst] > 0])
    return in_order(tally, ("host", "node"), [Order("stands_out", True)])


def storage_hosts(jobs: JobTable, most: int) -> list[Row]:
    """Counts by storage host, each with the median `seconds` of a job's transfers there.

    Those that stand out come first, then those with failures, and then the slowest.
    """
    tally = jobs.tally(("storage",))
    tally = _kept(tally, tally["storage"] != "")
    moved = jobs.transfers("storage")
    group, first = numbered(moved.storage.tolist())
    ordered, sizes = moved.value[np.lexsort((moved.value, group))], np.bincount(group)
    middles = ordered[np.cumsum(sizes) - (sizes + 1) // 2]
    medians = dict(zip(moved.storage[first], middles, strict=True))
    tally["seconds"] = np.array([medians.get(host, 0.0) for host in tally["storage"]])
    peers = np.zeros(len(tally["count"]), np.intp)
    tally["stands_out"] = stand_out(tally["failedthere"], tally["count"], peers)
    orders = [Order(name, True) for name in ("stands_out", "failedthere", "seconds")]
    return in_order(tally, ("storage",), orders)[:most]


def stand_out(failures: Ints, jobs: Ints, peers: NDArray[np.intp]) -> Mask:
    """Which have far more failures than the others that have the same number in `peers`."""
    others = np.bincount(peers, jobs)[peers] - jobs
    usual = (np.bincount(peers, failures)[peers] - failures + 1) / (others + 2)
    # By Chernoff's bound, the chance of so many failures is at most e to the minus this.
    surprise = sum(
        seen * np.log(np.maximum(seen, 1) / (jobs * chance))
        for seen, chance in ((failures, usual), (jobs - failures, 1 - usual))
    )
    is_no_chance = surprise > np.log(np.bincount(peers)[peers] / _FALSE_ALARM)
    is_many = failures >= np.maximum(_MIN_FAILURES, _MIN_RATIO * usual * jobs)
    found: Mask = (others > 0) & is_many & is_no_chance
    return found


def _kept(tally: Tally, chosen: NDArray[Any]) -> Tally:
    return {name: column[chosen] for name, column in tally.items()}
