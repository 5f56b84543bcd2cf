"""The nodes and storage hosts at which jobs fared worst.

One stands out if a finding names it, so that a list of jobs and the incidents never disagree.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perflog.internal.query.summary import Row
from perfstore.findings import Finding
from perfstore.jobs.fields import Order
from perfstore.jobs.table import JobTable, Tally, in_order
from perfstore.query.jobs import numbered


def nodes(jobs: JobTable, findings: Sequence[Finding], most: int) -> list[Row]:
    """Counts by host and node, for nodes with a failure. Those that stand out come first."""
    tally = jobs.tally(("host", "node"))
    tally = _kept(tally, (tally["node"] != "") & (tally["failed"] > 0))
    named = {(each.host, each.params.get("node")) for each in findings}
    pairs = zip(tally["host"], tally["node"], strict=True)
    tally["stands_out"] = np.array([pair in named for pair in pairs], bool)
    worst = np.lexsort((-tally["failed"], ~tally["stands_out"]))[:most]
    return in_order(_kept(tally, worst), ("host", "node"), [Order("stands_out", True)])


def storage_hosts(jobs: JobTable, findings: Sequence[Finding], most: int) -> list[Row]:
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
    named = {each.params.get("storage") for each in findings}
    tally["stands_out"] = np.array([host in named for host in tally["storage"]], bool)
    orders = [Order(name, True) for name in ("stands_out", "failedthere", "seconds")]
    return in_order(tally, ("storage",), orders)[:most]


def _kept(tally: Tally, chosen: NDArray[Any]) -> Tally:
    return {name: column[chosen] for name, column in tally.items()}
