"""Putting any number of records in time order, in bounded memory."""

from __future__ import annotations

import heapq
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from operator import attrgetter
from typing import IO

from perflog.internal.records.record import Record

_TIME = attrgetter("time")
_BATCH = 256


def in_time_order(records: Iterable[Record], run_size: int = 100_000) -> Iterator[Record]:
    """Sort, keeping the order of records of one time. Each full run goes to a file."""
    records = iter(records)
    with ExitStack() as files:
        runs: list[Iterator[Record]] = []
        while len(run := sorted(islice(records, run_size), key=_TIME)) == run_size:
            file = files.enter_context(tempfile.TemporaryFile())
            for start in range(0, run_size, _BATCH):
                pickle.dump(run[start : start + _BATCH], file)
            runs.append(_reloaded(file))
            run.clear()
        yield from heapq.merge(*runs, run, key=_TIME)


def _reloaded(file: IO[bytes]) -> Iterator[Record]:
    end = file.tell()
    file.seek(0)
    while file.tell() < end:
        yield from pickle.load(file)
