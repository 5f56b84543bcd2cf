"""Ended jobs, and what they asked of storage hosts, as arrays."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perflog.internal.query.algebra import is_
from perflog.internal.query.filter import And
from perfstore.decoding.rows import from_micros
from perfstore.index import Selection
from perfstore.index.columns import JOB, Columns
from perfstore.query.reader import Reader

#: One read keeps at most this many records, the latest ones. They take about 100 MB.
MAX_RECORDS = 250_000
STORAGE_METRICS = ("storagetime", "storagebytes", "storagefiles", "storagefailures")


class Ended(NamedTuple):
    #: A `jobturnaround` for each job: `time` is its end, and `value` how many seconds it took.
    jobs: Columns
    #: Whether `MAX_RECORDS` left out earlier ones.
    is_cut: bool


class StorageUse(NamedTuple):
    #: A row for each end of a job, storage host and direction. Its `value` means nothing.
    rows: Columns
    #: For each metric, its value in each row, or 0 if it has no record.
    amounts: dict[str, NDArray[np.float64]]
    is_cut: bool


def read(
    store: Reader, selection: Selection, *metrics: str, ends: Selection | None = None
) -> tuple[Columns, bool]:
    """The selected records of some metrics, and whether `MAX_RECORDS` left out earlier ones.

    With `ends`, a record is left out if its job has a `jobturnaround` there that is not earlier.
    """
    ends = ends and _of_metrics(ends, "jobturnaround")
    found = store.columns(_of_metrics(selection, *metrics), MAX_RECORDS, ends)
    return found, len(found) == MAX_RECORDS


def _of_metrics(selection: Selection, *metrics: str) -> Selection:
    named = is_("metric", *metrics)
    return replace(selection, where=And((named, selection.where)) if selection.where else named)


def read_all(store: Reader, selection: Selection, *metrics: str) -> Iterator[Columns]:
    """As `read`, in as many parts as it takes. Records at the edge of a part come twice."""
    while True:
        part, is_cut = read(store, selection, *metrics)
        yield part
        if not is_cut:
            return
        edge = int(part.time[0])
        selection = replace(selection, until=from_micros(edge + int(edge < part.time[-1])))


def ended_jobs(store: Reader, selection: Selection) -> Ended:
    """The jobs that ended in the selection. A resumed job counts once, with its latest end."""
    ends, is_cut = read(store, selection, "jobturnaround")
    ends = ends.take(ends.param("jobid") != "")
    return Ended(ends.take(last_of_each(job_keys(ends))), is_cut)


def storage_use(store: Reader, selection: Selection) -> StorageUse:
    """The transfers of the jobs that ended in the selection."""
    # Each metric is read by itself, so that the limit counts rows and not their four records.
    parts = {metric: read(store, selection, metric) for metric in STORAGE_METRICS}
    found = Columns.joined([part for part, _ in parts.values()])
    found = found.take(np.argsort(found.time, kind="stable"))
    # The records of one row have the same parameters, so these need not be taken apart.
    row_of, first = numbered(zip(found.host, found.time.tolist(), found.packed, strict=True))
    amounts = {metric: np.zeros(len(first)) for metric in STORAGE_METRICS}
    for metric, column in amounts.items():
        own = found.metric == metric
        column[row_of[own]] = found.value[own]
    return StorageUse(found.take(first), amounts, any(is_cut for _, is_cut in parts.values()))


def job_keys(records: Columns) -> list[str]:
    keys: list[str] = records.param(JOB).tolist()
    return keys


def last_of_each(keys: Iterable[Hashable]) -> NDArray[np.intp]:
    """The position of the last of each key, in ascending order."""
    last = dict(zip(keys, count(), strict=False))
    return np.sort(np.fromiter(last.values(), np.intp, len(last)))


def numbered(keys: Iterable[Hashable]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Number the distinct keys from 0: each key's number, and where each number first occurs."""
    # Each key gets the position at which it first occurs, and those are then counted off.
    firsts = np.fromiter(map(dict[Hashable, int]().setdefault, keys, count()), np.intp)
    is_first = firsts == np.arange(len(firsts))
    return (np.cumsum(is_first) - 1)[firsts], np.flatnonzero(is_first)
