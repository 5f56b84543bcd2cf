"""Finding the archive's segments, and reading them back."""

from __future__ import annotations

import errno
import logging
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import BinaryIO

from perfstore.archive.catalogue import Catalogue, Place
from perfstore.archive.directory import DataDirectory
from perfstore.archive.packs import Damaged, Entry, Pack
from perfstore.archive.segment import Origin, Segment, time_of
from perfstore.archive.upload import Expired, FileEnd, file_key

_log = logging.getLogger(__name__)


class Contents:
    """The reading half of `Archive`. It changes nothing, and takes no lock on the directory."""

    def __init__(self, directory: DataDirectory, catalogue: Catalogue) -> None:
        self._directory = directory
        self._catalogue = catalogue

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
            return place and self._describe(place)
        except Expired:
            return None

    def read(self, segment: Segment) -> bytes:
        """A segment's exact bytes. Raises `Expired` or `Damaged`."""
        place = self._catalogue.place(segment.sequence)
        if place is None:
            raise Expired(f"retention has removed segment {segment.sequence}")
        pack = self._directory.pack(place.pack)
        with self._reading(pack, place), pack.open() as file:
            return pack.read(file, *_find(pack, file, place))

    def read_many(
        self, sequences: Collection[int]
    ) -> Iterator[tuple[int, tuple[Segment, bytes] | Damaged]]:
        """These segments in order, each with its bytes or its damage. Skips the expired."""
        for number, places in groupby(self._catalogue.places(sequences), attrgetter("pack")):
            pack, file = self._directory.pack(number), None
            with ExitStack() as stack:
                for place in places:
                    found: tuple[Segment, bytes] | Damaged
                    try:
                        with self._reading(pack, place):
                            file = file or stack.enter_context(pack.open())
                            entry, index = _find(pack, file, place)
                            found = entry.upload.segments[index], pack.read(file, entry, index)
                    except Expired:
                        continue
                    except Damaged as error:
                        found = error
                    yield place.sequence, found

    def host_and_last(self, sequence: int) -> tuple[str | None, datetime | None]:
        """The host that a segment came from, and the time of its latest record. Reads no pack."""
        if place := self._catalogue.place(sequence):
            return place.host, None if place.last is None else time_of(place.last)
        return None, None

    def tally(self, through: int) -> int:
        """The number of segments up to a sequence number. Quick if that is near the last."""
        return self._catalogue.tally(through)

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

    def _readable(self, places: Iterable[Place]) -> Iterator[Segment]:
        for place in places:
            try:
                yield self._describe(place)
            except Expired:
                continue
            except Damaged as error:
                _log.error("%s", error)

    def _describe(self, place: Place) -> Segment:
        pack = self._directory.pack(place.pack)
        with self._reading(pack, place), pack.open() as file:
            entry, index = _find(pack, file, place)
        return entry.upload.segments[index]

    @contextmanager
    def _reading(self, pack: Pack, place: Place) -> Iterator[None]:
        """Tell a segment that retention has just removed from one that is damaged."""
        try:
            yield
        except Damaged:
            if place.sequence <= self.horizon():
                raise Expired(f"retention has removed segment {place.sequence}") from None
            raise
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            raise Damaged(f"{pack.path} cannot be read: {error.strerror}") from error


def _find(pack: Pack, file: BinaryIO, place: Place) -> tuple[Entry, int]:
    """A segment's entry, and which of its segments it is."""
    entry = pack.entry(file, place.position)
    index = place.sequence - entry.upload.segments[0].sequence
    if not 0 <= index < len(entry.lengths):
        raise Damaged(f"{pack.path} has lost segment {place.sequence}")
    return entry, index
