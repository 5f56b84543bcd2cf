"""Checking a stopped store, and building its index again."""

from __future__ import annotations

import heapq
import logging
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain, groupby, islice, takewhile
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from perflog.internal.files.durable import replacing
from perflog.internal.records.line import format_record
from perfstore.archive import Archive, Damaged
from perfstore.archive.directory import identity_of, is_snapshot
from perfstore.archive.snapshot import snapshot_faults
from perfstore.index import Index, IndexDamagedError, Selection
from perfstore.index.engines import delete_embedded_index, open_index
from perfstore.ingest import WINDOW, Progress, Writer
from perfstore.rollups import Rollups, RollupsDamagedError

_log = logging.getLogger(__name__)

_FETCH = "copy the missing packs from a backup, or give them up with `reindex --accept-loss`"
_RESTORE = "restore the damaged packs from a backup"
_ABSENT = "is not in the index"
_REINDEX = "run `perfstore reindex`"
_CATCH_UP = "start the store, or run `perfstore reindex`"
_REPLACE = "replace rollups/ with its backup, or delete it and lose the trend of expired records"


class Fault(NamedTuple):
    description: str
    remedy: str


def reindex(
    data: Path,
    opensearch: str | None,
    progress: Progress | None = None,
    *,
    accept_loss: bool = False,
) -> int:
    """Build the catalogue and the index from the packs alone. Returns the number of records.

    With `accept_loss`, the packs that are missing or cut short are no longer a fault.
    """
    with closing(Archive(data, create=False, recatalogue=True)) as archive:
        _rescue(archive, data)
        with (
            closing(open_index(data, opensearch, archive.identity, replace_damaged=True)) as index,
            closing(Writer(archive, index, data)) as writer,
        ):
            writer.rebuild(progress)
        if opensearch:
            delete_embedded_index(data)
        for loss in archive.missing():
            _log.warning("%s", loss)
        if accept_loss:
            archive.accept_loss()
        if archive.missing():
            raise Damaged(f"the index is built, but part of the archive is missing; {_FETCH}")
        if writer.roller.losses or any(archive.pack_faults()):
            raise Damaged(
                "the index is built, without the damaged parts of the archive or the segments "
                "named above; `perfstore verify` lists them"
            )
        return sum(host["records"] for host in archive.hosts())


def _rescue(archive: Archive, data: Path) -> None:
    """Save the records that only the embedded index still has, since it is about to be emptied."""
    if not any(data.glob("index/*.duckdb")):
        return
    with suppress(IndexDamagedError), closing(open_index(data, None, archive.identity)) as index:
        held = (known.sequence for known in index.segments(archive.horizon() + 1))
        lost: set[int] = set()
        while some := list(islice(held, WINDOW)):
            read = archive.read_many(some)
            lost |= {*some} - {each for each, found in read if not isinstance(found, Damaged)}
        if lost:
            path = data / f"rescued-{min(lost)}.perflog"
            with replacing(path) as file:
                file.writelines(map(format_record, index.records(Selection(segments=sorted(lost)))))
            _log.warning("the records that the archive has lost are saved in %s", path)


def verify(data: Path, opensearch: str | None, progress: Progress | None = None) -> Iterator[Fault]:
    """Everything that is wrong: with the archive, then the index, and then the roll-ups."""
    if is_snapshot(data):
        yield from _snapshot_faults(data, progress)
        return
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
        yield from _rollups_faults(data / "rollups", archive.identity)


def _snapshot_faults(data: Path, progress: Progress | None) -> Iterator[Fault]:
    """Only what cannot be built again. Opening the roll-ups may write, so a copy is checked."""
    identity, rollups = identity_of(data), data / "rollups"
    for description in snapshot_faults(data / "archive", identity, progress):
        yield Fault(description, _RESTORE)
    with TemporaryDirectory(prefix="perfstore-") as copy:
        for path in filter(Path.is_file, rollups.glob("*")):
            shutil.copyfile(path, Path(copy, path.name))
        for description, remedy in _rollups_faults(Path(copy), identity):
            yield Fault(description.replace(copy, str(rollups)), remedy)


def _archive_faults(archive: Archive, progress: Progress | None) -> Iterator[Fault]:
    reported = set(archive.missing())  # A missing pack is one fault, however much it held.
    yield from (Fault(loss, _FETCH) for loss in archive.missing())
    yield from (Fault(description, _RESTORE) for description in archive.pack_faults())
    for path in archive.uncatalogued():
        yield Fault(f"{path} has uploads that the catalogue lacks", _REINDEX)
    for counts in _windows(archive):
        for sequence, found in archive.read_many(counts):
            if isinstance(found, Damaged) and str(found) not in reported:
                reported.add(str(found))
                yield Fault(str(found), _RESTORE)
            if progress:
                progress(counts[sequence])


def _index_faults(archive: Archive, index: Index) -> Iterator[Fault]:
    """The segments past the index's last are one fault: a kill or a restore leaves many."""
    last = index.tally().last
    counts = chain.from_iterable(window.items() for window in _windows(archive))
    compared = takewhile(lambda count: count[0] <= last, counts)
    merged: Iterator[tuple[int, str, Any]] = heapq.merge(
        ((sequence, "archived", records) for sequence, records in compared),
        ((known.sequence, "digest", known.digest) for known in index.segments()),
        ((sequence, "present", records) for sequence, records in index.recount()),
        key=itemgetter(0),
    )
    for sequence, facts in groupby(merged, itemgetter(0)):
        if fault := _disagreement(archive, sequence, **{name: fact for _, name, fact in facts}):
            yield Fault(f"segment {sequence} {fault}", _CATCH_UP if fault == _ABSENT else _REINDEX)
    if behind := archive.tally(archive.newest()) - archive.tally(last):
        first = archive.after(last, 1)[0]
        yield Fault(f"the index lacks the segments from {first} on, {behind:,} in all", _CATCH_UP)


def _rollups_faults(directory: Path, identity: str) -> Iterator[Fault]:
    """Roll-ups that are absent or behind are no fault, since the store makes them at its start."""
    if any(directory.glob("*")):
        try:
            with closing(Rollups(directory, identity)) as rollups:
                rollups.verify()
        except RollupsDamagedError as error:
            yield Fault(str(error), _REPLACE)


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
        return _ABSENT
    if segment and digest != segment.sha256:
        return "has another digest in the index"
    if present != archived:
        return f"has {archived} records, and {present} in the index"
    return None


def _windows(archive: Archive) -> Iterator[dict[int, int]]:
    """The number of records in each segment, for some segments at a time."""
    sequence = 0
    while counts := archive.counts(sequence, WINDOW):
        yield counts
        sequence = max(counts)
