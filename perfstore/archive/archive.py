"""The archive: it commits each segment once, and finds it again."""

from __future__ import annotations

import errno
import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Literal, TypeVar

from perflog.internal.errors import PerflogError
from perflog.internal.files.durable import TEMPORARY_SUFFIX
from perfstore.archive.body import Body
from perfstore.archive.catalogue import Catalogue, PackState, Place
from perfstore.archive.directory import DataDirectory
from perfstore.archive.packs import SET_ASIDE, Damaged, Entry, Pack
from perfstore.archive.segment import Origin, Segment
from perfstore.archive.upload import Conflict, Expired, FileEnd, Receipt, Upload, file_key

_log = logging.getLogger(__name__)

Clock = Callable[[], datetime]
_T = TypeVar("_T")

# A new pack begins at this size, and also each day, because retention removes whole packs.
_MAX_PACK_SIZE = 2**28
_DAY_MS = 86_400_000
#: The catalogued size of a pack that retention has yet to rewrite.
_UNFINISHED = -1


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
                known = self._delete_catalogue() if recatalogue else 0
                self._catalogue = Catalogue(directory.catalogue, self.identity)
                stack.callback(self._catalogue.close)
                self._recover(Pack.numbers(directory.packs))
                if self.newest() < known:
                    directory.begin_epoch()
            self.epoch = directory.epoch
            self.claim_index = directory.claim_index
            self.close = stack.pop_all().close

    def newest(self) -> int:
        """The last sequence number that any process has given, or 0."""
        return self._catalogue.newest()

    def horizon(self) -> int:
        """The last sequence number that retention has removed, or 0."""
        return self._catalogue.newest(expired=True)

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

    def after(self, sequence: int, limit: int = 1000, since: datetime | None = None) -> list[int]:
        """The next sequence numbers. With `since`, of the segments with a record that late."""
        return [place.sequence for place in self._catalogue.after(sequence, limit, since)]

    def counts(self, after: int, limit: int) -> dict[int, int]:
        """How many records each of the next segments has, by sequence number. Reads no pack."""
        return {place.sequence: place.records for place in self._catalogue.after(after, limit)}

    def with_rejected(
        self, host: str | None, since: datetime | None, until: datetime | None
    ) -> Iterator[Segment]:
        """The segments with rejected lines, by uploader and by when they were received."""
        sequence = 0
        while places := self._catalogue.with_rejected(sequence, host, since, until):
            yield from self._readable(places)
            sequence = places[-1].sequence

    def has(self, sequence: int) -> bool:
        return self._catalogue.place(sequence) is not None

    def segment(self, sequence: int) -> Segment | None:
        place = self._catalogue.place(sequence)
        try:
            return place and self._at(place, _describe)
        except Expired:
            return None

    def read(self, segment: Segment) -> bytes:
        """A segment's exact bytes. Raises `Expired` or `Damaged`."""
        place = self._catalogue.place(segment.sequence)
        if place is None:
            raise Expired(f"retention has removed segment {segment.sequence}")
        return self._at(place, Pack.read)

    def hosts(self) -> list[dict[str, Any]]:
        return self._catalogue.hosts()

    def file_end(self, origin: Origin) -> FileEnd | None:
        return self._catalogue.file_end(file_key(origin))

    def last_of(self, origin: Origin, digest: str | None = None) -> int:
        """The last sequence number of a file, or of the whole file with this digest; or 0."""
        place = self._catalogue.holding(file_key(origin, digest), sys.maxsize)
        return place.sequence if place else 0

    def holding(self, origin: Origin, offset: int) -> Segment | None:
        """The segment that holds byte `offset` of a file, unless retention has removed it."""
        place = self._catalogue.holding(file_key(origin), offset)
        segment = place and self.segment(place.sequence)
        return segment if segment and offset < segment.end else None

    def admit(self, origin: Origin, body: Body, offset: int | None) -> Receipt | FileEnd | None:
        """Check that a body starts where its file ends, or repeats stored bytes exactly.

        Returns a receipt if there is nothing to store. Otherwise it returns the file's last
        upload, or `None` for a new file. Raises `Conflict`.
        """
        last = self._catalogue.file_end(file_key(origin, body.sha256 if offset is None else None))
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
            self._recover()
            last = self._catalogue.file_end(upload.file)
            if upload.segments[0].offset != (last.end if last else 0):
                return None
            now = self.clock()
            first = max(self.newest() + 1, int(now.timestamp() * 1000))
            segments = (
                replace(segment, sequence=sequence, received=now)
                for sequence, segment in enumerate(upload.segments, first)
            )
            upload = replace(upload, segments=tuple(segments))
            pack, size = self._pack_for(first)
            try:
                self._catalogue.add(pack.number, [pack.append(upload, lengths, bodies)])
            except OSError:
                with suppress(OSError):
                    pack.truncate(size)
                raise
        return upload

    def expire(self, before: datetime) -> None:
        """Remove the packs whose segments were all received before this time."""
        for number in self._catalogue.packs_to_expire(_UNFINISHED):
            pack = self._pack(number)
            with self._directory.locked():
                self._recover()
                state = self._catalogue.pack(number)
                if state is None or (state.expired and state.size != _UNFINISHED):
                    continue
                if not state.expired and state.received >= before.timestamp() * 1e6:
                    return
                self._catalogue.expire(state, size=_UNFINISHED)
                for leftover in pack.path.parent.glob(f".{pack.path.name}.*{TEMPORARY_SUFFIX}"):
                    leftover.unlink()
                if pack.size():
                    pack.keep_ends()
                self._catalogue.resize(number, pack.size())
            _log.info("retention removed the segments of %s", pack.path)

    def pack_faults(self) -> Iterator[str]:
        """Describe each stretch of a pack that belongs to no entry."""
        for number in Pack.numbers(self._directory.packs):
            yield from self._pack(number).faults()
        for path in sorted(self._directory.packs.glob("*" + SET_ASIDE)):
            yield f"{path} holds the damaged end of a pack"

    def _pack(self, number: int) -> Pack:
        return Pack(self._directory.packs, number, self.identity)

    def _pack_for(self, sequence: int) -> tuple[Pack, int]:
        last = self._catalogue.last_pack()
        if (
            last
            and not last.expired
            and last.size < _MAX_PACK_SIZE
            and last.number // _DAY_MS == sequence // _DAY_MS
        ):
            return self._pack(last.number), last.size
        # The pack is catalogued before it exists, so that others find it if this process dies.
        self._catalogue.add_pack(sequence)
        return self._pack(sequence), 0

    def _recover(self, on_disk: Iterable[int] = ()) -> None:
        """Catalogue what a process wrote before it died, and drop what it wrote only in part."""
        last = self._catalogue.last_pack()
        newer = [number for number in on_disk if not last or number > last.number]
        if last and not last.expired:
            self._catalogue_rest(last, is_last=not newer)
        for number in newer:
            self._catalogue.add_pack(number)
            self._catalogue_rest(PackState(number, 0, 0, 0, False), is_last=number == newer[-1])

    def _catalogue_rest(self, state: PackState, *, is_last: bool) -> None:
        pack = self._pack(state.number)
        size, end = pack.size(), state.size
        if size < end:
            raise Damaged(
                f"{pack.path} is shorter than it was; restore it from a backup, "
                "or run `perfstore reindex` to go on with what is left"
            )
        if size > end:
            # Each entry is synced before the next is begun, so only the very last can be torn.
            entries = pack.entries(end)
            if is_last:
                pack.truncate(size)
                entries = _without_torn(pack, entries)
            self._catalogue.add(pack.number, entries)
            end = (self._catalogue.pack(pack.number) or state).size
        if is_last and size > end:
            pack.drop_tail(end)
        if is_last and not end:
            pack.path.unlink(missing_ok=True)
            self._catalogue.remove_pack(pack.number)

    def _delete_catalogue(self) -> int:
        """Delete the catalogue, and return its last sequence number, or 0 if it is damaged."""
        newest = 0
        with suppress(PerflogError, OSError), ExitStack() as stack:
            old = Catalogue(self._directory.catalogue, self.identity)
            stack.callback(old.close)
            newest = old.newest()
        Catalogue.delete(self._directory.catalogue)
        return newest

    def _readable(self, places: Iterable[Place]) -> Iterator[Segment]:
        for place in places:
            try:
                yield self._at(place, _describe)
            except Expired:
                continue
            except Damaged as error:
                _log.error("%s", error)

    def _at(self, place: Place, get: Callable[[Pack, Entry, int], _T]) -> _T:
        pack = self._pack(place.pack)
        try:
            entry = pack.entry(place.position)
            index = place.sequence - entry.upload.segments[0].sequence
            if not 0 <= index < len(entry.lengths):
                raise Damaged(f"{pack.path} has lost segment {place.sequence}")
            return get(pack, entry, index)
        except Damaged:
            if place.sequence <= self.horizon():
                raise Expired(f"retention has removed segment {place.sequence}") from None
            raise
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            raise Damaged(f"{pack.path} cannot be read: {error.strerror}") from error


def _describe(pack: Pack, entry: Entry, index: int) -> Segment:
    return entry.upload.segments[index]


def _without_torn(pack: Pack, entries: Iterator[Entry]) -> Iterator[Entry]:
    for entry, following in pairwise(chain(entries, [None])):
        if entry and (following or pack.is_whole(entry)):
            yield entry
