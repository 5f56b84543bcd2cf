"""The archive: it commits each segment once, and knows whether it still has them all."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from perflog.internal.errors import PerflogError
from perfstore.archive.body import Body
from perfstore.archive.catalogue import Catalogue, PackState
from perfstore.archive.directory import DataDirectory
from perfstore.archive.manifest import loss_of
from perfstore.archive.packs import Pack
from perfstore.archive.reader import SegmentReader
from perfstore.archive.recovery import recover, update_manifest
from perfstore.archive.retention import PackExpiry
from perfstore.archive.segment import Origin, Segment, time_of
from perfstore.archive.snapshot import file_faults
from perfstore.archive.upload import Conflict, FileEnd, Receipt, Upload, file_key

_log = logging.getLogger(__name__)

Clock = Callable[[], datetime]

# A new pack begins at this size, and also each day, because retention removes whole packs.
_MAX_PACK_SIZE = 2**28
_UNLISTED = "%s was not there, so nothing shows whether this copy of the archive has every pack"


def system_clock() -> datetime:
    return datetime.now(UTC)


class Archive:
    """The archive in a data directory. Threads and processes may share it.

    A segment's sequence number is at least the clock's time in milliseconds. So no number is given
    twice, even after a restore, and an index or a cursor never mistakes one segment for another.

    `recatalogue` builds the catalogue again from the packs, and needs the archive to itself.
    """

    def __init__(
        self,
        data: Path,
        *,
        create: bool = True,
        recatalogue: bool = False,
        clock: Clock = system_clock,
    ) -> None:
        self.clock = clock
        with ExitStack() as stack:
            self._directory = directory = DataDirectory(data, create=create, alone=recatalogue)
            stack.callback(directory.close)
            #: The same in every backup of this archive.
            self.identity = directory.identity
            with directory.locked():
                known = _delete_catalogue(directory) if recatalogue else 0
                self._catalogue = Catalogue(directory.catalogue, self.identity)
                stack.callback(self._catalogue.close)
                is_unlisted = not (known or self.newest() or directory.manifest.path.exists())
                recover(directory, self._catalogue, Pack.numbers(directory.packs))
                if self.newest() < known:
                    directory.begin_epoch()
                if is_unlisted and self.newest():
                    _log.warning(_UNLISTED, directory.manifest.path)
                update_manifest(directory, self._catalogue)
                self._find_losses()
            stack.callback(self._update_manifest)
            self._expiry = PackExpiry(directory, self._catalogue)
            self.epoch = directory.epoch
            self.claim_index = directory.claim_index
            self.close = stack.pop_all().close
        reader = SegmentReader(directory, self._catalogue)
        self.segment, self.with_rejected = reader.segment, reader.with_rejected
        self.read, self.read_many = reader.read, reader.read_many

    def newest(self) -> int:
        """The last sequence number that any process has given, or 0."""
        return self._catalogue.newest()

    def horizon(self) -> int:
        """The last sequence number that retention has removed, or 0."""
        return self._catalogue.newest(expired=True)

    def after(self, sequence: int, limit: int = 1000, since: datetime | None = None) -> list[int]:
        """The next sequence numbers. With `since`, of the segments with a record that late."""
        return [place.sequence for place in self._catalogue.after(sequence, limit, since)]

    def counts(self, after: int, limit: int) -> dict[int, int]:
        """How many records each of the next segments has, by sequence number. Reads no pack."""
        return {place.sequence: place.records for place in self._catalogue.after(after, limit)}

    def has(self, sequence: int) -> bool:
        return self._catalogue.place(sequence) is not None

    def host_and_last(self, sequence: int) -> tuple[str | None, datetime | None]:
        """The host that a segment came from, and the time of its latest record. Reads no pack."""
        if place := self._catalogue.place(sequence):
            return place.host, None if place.last is None else time_of(place.last)
        return None, None

    def tally(self, through: int) -> int:
        """The number of segments up to a sequence number. Quick if that is near the last."""
        return self._catalogue.tally(through)

    def file_end(self, origin: Origin) -> FileEnd | None:
        return self._catalogue.file_end(self._file(origin))

    def last_of(self, origin: Origin, digest: str | None = None) -> int:
        """The last sequence number of a file, or of the whole file with this digest; or 0."""
        place = self._catalogue.holding(self._file(origin, digest), sys.maxsize)
        return place.sequence if place else 0

    def holding(self, origin: Origin, offset: int) -> Segment | None:
        """The segment that holds byte `offset` of a file, unless retention has removed it."""
        place = self._catalogue.holding(self._file(origin), offset)
        segment = place and self.segment(place.sequence)
        return segment if segment and offset < segment.end else None

    def missed(
        self, epoch: str, sequence: int, *, finished: bool = True
    ) -> Literal["retention", "restore"] | None:
        """Why a reader whose cursor is at `sequence` may have missed records, or `None`.

        `finished` says whether it read all of that segment. Either way it goes on with `after`.
        """
        if epoch != self.epoch:
            return "restore"
        present = self.has(sequence)
        horizon = self.horizon()
        if sequence < horizon or (0 < sequence == horizon and not finished):
            return "retention"
        return None if present or sequence == horizon else "restore"

    def hosts(self, name: str | None = None) -> list[dict[str, Any]]:
        """A row for each uploader, or for the one of this name."""
        return self._catalogue.hosts(self.clock(), name)

    def admit(self, origin: Origin, body: Body, offset: int | None) -> Receipt | FileEnd | None:
        """Check that a body starts where its file ends, or repeats stored bytes exactly.

        Returns a receipt if there is nothing to store. Otherwise it returns the file's last
        upload, or `None` for a new file. Raises `Conflict`.
        """
        last = self._catalogue.file_end(self._file(origin, body.sha256 if offset is None else None))
        start = offset or 0
        if start == (last.end if last else 0):
            return last if body.size else Receipt(body.sha256, start, 0, 0, True, 0)
        if last and (last.offset, last.sha256) == (start, body.sha256):
            return last.receipt(duplicate=True)
        if last and start < last.offset and (receipt := self._repeated(origin, body, start)):
            return receipt
        raise Conflict(start, last)

    def _repeated(self, origin: Origin, body: Body, offset: int) -> Receipt | None:
        records = rejected = 0
        for piece in body.pieces():
            segment = self.holding(origin, offset)
            if not segment or (segment.offset, segment.sha256) != (offset, body.digest(piece)):
                return None
            offset = segment.end
            records += segment.records
            rejected += segment.rejected
        if not body.size:
            return None
        return Receipt(body.sha256, offset, records, rejected, True, body.size)

    def commit(
        self, upload: Upload, lengths: tuple[int, ...], bodies: Iterable[bytes]
    ) -> Upload | None:
        """Number an upload's segments and sync it. `None` means that its file grew meanwhile."""
        with self._directory.locked():
            last_pack = recover(self._directory, self._catalogue)
            digest = upload.sha256 if upload.whole else None
            upload = replace(upload, machine=self._machine(upload.segments[0], digest))
            last = self._catalogue.file_end(upload.file)
            if upload.segments[0].offset != (last.end if last else 0):
                return None
            now = self.clock()
            first = _next_sequence(last_pack, now)
            segments = (
                replace(segment, sequence=sequence, received=now)
                for sequence, segment in enumerate(upload.segments, first)
            )
            upload = replace(upload, segments=tuple(segments))
            if last_pack and self._has_room(last_pack, now):
                pack, size = self._directory.pack(last_pack.number), last_pack.size
            else:
                # A pack is catalogued before it exists, so that others find it after a crash.
                self._catalogue.add_pack(first)
                pack, size = self._directory.pack(first), 0
            try:
                self._catalogue.add(pack.number, [pack.append(upload, lengths, bodies)])
            except OSError:
                with suppress(OSError):
                    pack.truncate(size)
                raise
            if not size:
                update_manifest(self._directory, self._catalogue)
        return upload

    def expire(
        self, before: datetime, *, through: int = sys.maxsize, max_bytes: int | None = None
    ) -> None:
        """Remove the packs whose segments were all received before this time on `clock`.

        So are the oldest past `max_bytes`, but not the last. A pack with a segment past the
        sequence number `through` stays in any case.
        """
        now, size = self.clock(), 0
        for newer, older in pairwise(reversed(self._catalogue.packs(expired=False))):
            size += newer.size
            if max_bytes is not None and size + older.size > max_bytes:
                before = max(before, time_of(newer.number * 1000))
        self._expiry.expire(now, now - before, through)
        with self._directory.locked():
            self._find_losses()

    def trusted_time(self) -> datetime:
        """The time to go by for removing anything: a clock that jumps ahead does not move it."""
        return self._expiry.trusted_time(self.clock())

    def missing(self) -> list[str]:
        """Describe each pack that is missing or cut short, as of the opening or of `expire`."""
        return list(self._losses.values())

    def accept_loss(self) -> None:
        """Stop reporting what is `missing`."""
        with self._directory.locked():
            self._directory.manifest.replace(self._catalogue.pack_sizes())
            self._find_losses()

    def pack_faults(self) -> Iterator[str]:
        """Describe each stretch of the archive's files that is damaged."""
        return file_faults(self._directory.packs, self.identity)

    def uncatalogued(self) -> Iterator[Path]:
        """The packs that have been put back since the catalogue was built."""
        for pack in map(self._directory.pack, Pack.numbers(self._directory.packs)):
            state = self._catalogue.pack(pack.number)
            if pack.size() and not (state and state.expired):
                unknown = pack.entries(state.size if state else 0)
                if any(pack.is_whole(entry) for entry in unknown):
                    yield pack.path

    def _file(self, origin: Origin, digest: str | None = None) -> bytes:
        return file_key(origin, digest, self._machine(origin, digest))

    def _machine(self, origin: Origin, digest: str | None) -> str | None:
        """Which machine behind the uploader's name a file belongs to. `None` is that name itself.

        Machines that share a service alias must not meet each other's files, so a new file belongs
        to the machine that sends it. But a machine may begin to give its name, or give another,
        and its files must then not start again. So a file is looked for under every name that the
        certificate lists.
        """
        names = dict.fromkeys((origin.host, *origin.names, origin.uploader))
        machines = [None if name == origin.uploader else name for name in names]
        for machine in machines if len(machines) > 1 else ():
            if self._catalogue.file_end(file_key(origin, digest, machine)):
                return machine
        return machines[0]

    def _has_room(self, pack: PackState, now: datetime) -> bool:
        # After a loss at the end a new pack begins, so that what is lost can still be put back.
        return (
            not pack.expired
            and pack.size < _MAX_PACK_SIZE
            and pack.day == now.astimezone(UTC).date()
            and pack.number > max(self._losses, default=0)
        )

    def _find_losses(self) -> None:
        listed = self._directory.manifest.sizes()
        self._losses: dict[int, str] = {
            number: loss
            for number, size in listed.items()
            if (loss := loss_of(self._directory.pack(number), size))
        }
        #: Whether uploads are lost that the catalogue may know nothing of.
        self.is_partial: bool = bool(self._losses) or self._catalogue.has_gaps()

    def _update_manifest(self) -> None:
        with suppress(PerflogError, OSError), self._directory.locked():
            update_manifest(self._directory, self._catalogue)


def _delete_catalogue(directory: DataDirectory) -> int:
    """Delete the catalogue, and return its last sequence number, or 0 if it is damaged."""
    newest = 0
    with suppress(PerflogError, OSError), ExitStack() as stack:
        old = Catalogue(directory.catalogue, directory.identity)
        stack.callback(old.close)
        update_manifest(directory, old)
        newest = old.newest()
    Catalogue.delete(directory.catalogue)
    return newest


def _next_sequence(last: PackState | None, now: datetime) -> int:
    clock = int(now.timestamp() * 1000)
    if last is None:
        return clock
    # After a clock that was ahead, the numbers still move on as time does.
    return max(clock, last.newest + max(1, clock - last.received // 1000))
