"""Checking a stopped store, and building its index again."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from perfstore.archive import Archive, Damaged, Expired
from perfstore.index import Index, IndexDamagedError
from perfstore.index.engines import delete_embedded_index, open_index
from perfstore.indexer import WINDOW, Progress, reconcile

_RESTORE = "restore the damaged packs from a backup"
_REINDEX = "run `perfstore reindex`"


class Fault(NamedTuple):
    description: str
    remedy: str


def reindex(data: Path, opensearch: str | None, progress: Progress | None = None) -> int:
    """Build the catalogue and the index from the packs alone. Returns the number of records."""
    with closing(Archive(data, create=False, recatalogue=True)) as archive:
        with closing(open_index(data, opensearch, archive.identity, replace_damaged=True)) as index:
            index.clear()
            left_out = reconcile(archive, index, scratch=data, progress=progress).left_out
        if opensearch:
            delete_embedded_index(data)
        if left_out or any(archive.pack_faults()):
            raise Damaged(
                "the index is built, without the damaged parts of the archive or the segments "
                "named above; `perfstore verify` lists them"
            )
        return sum(host["records"] for host in archive.hosts())


def verify(data: Path, opensearch: str | None, progress: Progress | None = None) -> Iterator[Fault]:
    """Everything that is wrong: first with the archive, and then with the index."""
    try:
        archive = Archive(data, create=False)
    except Damaged as error:
        yield Fault(str(error), _RESTORE)
        return
    with closing(archive):
        archive.claim_index(shared=bool(opensearch))
        yield from _archive_faults(archive, progress)
        try:
            with closing(open_index(data, opensearch, archive.identity)) as index:
                yield from _index_faults(archive, index)
        except IndexDamagedError as error:
            yield Fault(str(error), _REINDEX)


def _archive_faults(archive: Archive, progress: Progress | None) -> Iterator[Fault]:
    for description in archive.pack_faults():
        yield Fault(description, _RESTORE)
    reported = None
    for sequence, records in _counts(archive):
        try:
            if segment := archive.segment(sequence):
                archive.read(segment)
        except Expired:
            continue
        except Damaged as error:
            if str(error) != reported:  # A missing pack is one fault, however much it held.
                yield Fault(reported := str(error), _RESTORE)
        if progress:
            progress(records)


def _index_faults(archive: Archive, index: Index) -> Iterator[Fault]:
    merged: Iterator[tuple[int, str, Any]] = heapq.merge(
        ((sequence, "archived", records) for sequence, records in _counts(archive)),
        ((known.sequence, "digest", known.digest) for known in index.segments()),
        ((sequence, "present", records) for sequence, records in index.recount()),
        key=itemgetter(0),
    )
    for sequence, facts in groupby(merged, itemgetter(0)):
        if fault := _disagreement(archive, sequence, **{name: fact for _, name, fact in facts}):
            yield Fault(f"segment {sequence} {fault}", _REINDEX)


def _disagreement(
    archive: Archive,
    sequence: int,
    archived: int | None = None,
    digest: str | None = None,
    present: int = 0,
) -> str | None:
    if archived is None:
        return "is in the index, and not in the archive"
    try:
        segment = archive.segment(sequence)
    except Damaged:
        return None  # Reported with the archive.
    if digest is None:
        return "is not in the index"
    if segment and digest != segment.sha256:
        return "has another digest in the index"
    if present != archived:
        return f"has {archived} records, and {present} in the index"
    return None


def _counts(archive: Archive) -> Iterator[tuple[int, int]]:
    sequence = 0
    while counts := archive.counts(sequence, WINDOW):
        yield from counts.items()
        sequence = max(counts)
