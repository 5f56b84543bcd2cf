"""Reading segments back from the packs, where the catalogue says that they are."""

from __future__ import annotations

import errno
import logging
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import BinaryIO

from perfstore.archive.catalogue import Catalogue, Place
from perfstore.archive.directory import DataDirectory
from perfstore.archive.packs import Damaged, Pack, PackEntry
from perfstore.archive.segment import Segment
from perfstore.archive.upload import Expired

_log = logging.getLogger(__name__)


class SegmentReader:
    """It changes nothing and takes no lock, so retention may remove a pack while it reads."""

    def __init__(self, directory: DataDirectory, catalogue: Catalogue) -> None:
        self._directory = directory
        self._catalogue = catalogue

    def with_rejected(
        self, hosts: Collection[str] | None, since: datetime | None, until: datetime | None
    ) -> Iterator[tuple[Segment, bytes]]:
        """The segments with rejected lines, by uploader and by when they were received."""
        for host in [None] if hosts is None else hosts:
            sequence = 0
            while places := self._catalogue.with_rejected(sequence, host, since, until):
                for _, found in self.read_many([place.sequence for place in places]):
                    if isinstance(found, Damaged):
                        _log.error("%s", found)
                    else:
                        yield found
                sequence = places[-1].sequence

    def segment(self, sequence: int) -> Segment | None:
        """`None` if it has expired. Raises `Damaged`."""
        if place := self._catalogue.place(sequence):
            pack = self._directory.pack(place.pack)
            with suppress(Expired), self._reading(pack, place), pack.open() as file:
                entry, index = _find(pack, file, place)
                return entry.upload.segments[index]
        return None

    def read(self, segment: Segment) -> bytes:
        """A segment's exact bytes. Raises `Expired` or `Damaged`."""
        for _, found in self.read_many([segment.sequence]):
            if isinstance(found, Damaged):
                raise found
            return found[1]
        raise Expired(f"retention has removed segment {segment.sequence}")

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

    @contextmanager
    def _reading(self, pack: Pack, place: Place) -> Iterator[None]:
        """Tell a segment that retention has just removed from one that is damaged."""
        try:
            yield
        except Damaged:
            if place.sequence <= self._catalogue.newest(expired=True):
                raise Expired(f"retention has removed segment {place.sequence}") from None
            raise
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            raise Damaged(f"{pack.path} cannot be read: {error.strerror}") from error


def _find(pack: Pack, file: BinaryIO, place: Place) -> tuple[PackEntry, int]:
    """A segment's entry, and which of its segments it is."""
    entry = pack.entry(file, place.position)
    index = place.sequence - entry.upload.segments[0].sequence
    if not 0 <= index < len(entry.lengths):
        raise Damaged(f"{pack.path} has lost segment {place.sequence}")
    return entry, index
