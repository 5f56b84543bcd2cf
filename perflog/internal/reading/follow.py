"""Following a perflog directory, so that each new line is seen once, however files are rotated.

An open file is followed through any rename or removal. A file that was rotated before it was ever
seen is found under its new name. A compressed or copied file is recognised by its first bytes,
and reading goes on in the copy only if the original is no longer open.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from perflog.internal.compression import CORRUPT
from perflog.internal.errors import describe
from perflog.internal.files.directory import SUFFIX, open_regular
from perflog.internal.reading.listing import FileLister, ListedFile
from perflog.internal.reading.parser import Item
from perflog.internal.reading.tail import OpenFile, Tail

#: A rotated file stays open this long for a slow writer, and is then remembered as long again.
_LINGER_SECONDS = 60
#: Allows for coarse modification times, and for a rename that a listing misses.
_SLACK_SECONDS = 5
_MAX_OPEN_ROTATED = 64
_MAX_REMEMBERED = 1024
_BYTES_PER_POLL = 2**20
#: Each file gets at least this much of a poll, so that a busy one cannot starve the others.
_MIN_BYTES_PER_FILE = 2**14


class News(NamedTuple):
    """What one file has gained."""

    #: The file's name when it was first seen, such as `arex.perflog`.
    name: str
    #: Whether writers still find it under that name, as of the start of this poll.
    is_live: bool
    items: list[Item]


class Follower:
    """Gives the lines that are written from now on. The directory need not exist yet.

    With `from_start`, the live files are read from their first line. With `since`, so is every file
    that was written to at that time or later. `on_error` is told once of each file that cannot be
    read.
    """

    def __init__(
        self,
        directory: Path,
        zone: tzinfo,
        *,
        from_start: bool = False,
        since: datetime | None = None,
        on_error: Callable[[str], object] = lambda message: None,
    ) -> None:
        self._directory = directory
        self._zone = zone
        self._on_error = on_error
        #: One for each followed file, the oldest first.
        self._tails: list[Tail] = []
        self._examined: set[ListedFile] = set()
        self._errors: dict[Path, str] = {}
        self._listing = FileLister(
            directory, lambda path, error: self._report(path, describe(error))
        )
        #: A rotated file that was last written before this holds nothing new.
        self._horizon = (since.timestamp() if since else time.time()) - _SLACK_SECONDS
        #: Whether files are waiting to be opened, because too many are open.
        self._files_wait = False
        if since is None:
            self._scan(math.inf)
            for tail in self._tails:
                if not (from_start and tail.is_live):
                    tail.skip_to_end()

    @property
    def behind(self) -> bool:
        """Whether the last poll left something unread, so that the next should not wait."""
        return self._files_wait or not all(tail.is_drained for tail in self._tails)

    def poll(self) -> list[News]:
        """Read about 1 MiB at most of what is new, without waiting."""
        self._scan(_MAX_OPEN_ROTATED)
        news = []
        budget = _BYTES_PER_POLL
        lagging = set()
        for tail in self._tails:
            if tail.opened and tail.name in lagging:  # Lines of one name stay in order.
                tail.is_drained = False
            elif tail.opened:
                news.append(News(tail.name, tail.is_live, self._read(tail, budget)))
                if not tail.is_drained:
                    lagging.add(tail.name)
                budget = max(budget - tail.last_read, _MIN_BYTES_PER_FILE)
        news += self._retire()
        return [each for each in news if each.items]

    def close(self) -> None:
        for tail in self._tails:
            tail.detach()
        self._tails.clear()

    def _read(self, tail: Tail, size: int) -> list[Item]:
        try:
            return tail.read(size)
        except (OSError, *CORRUPT) as error:
            self._on_error(f"{tail.name}: the rest cannot be read: {error}")
            tail.abandon()
            return []

    def _scan(self, max_rotated: float) -> None:
        """Notice rotations and truncations, and open the files that are new."""
        started = time.time()
        entries = self._listing.entries(self._examined)
        earlier_sizes = {entry[:3]: entry.size for entry in self._examined.difference(entries)}
        self._examined.intersection_update(entries)
        live = {entry.inode for entry in entries if entry.is_live}
        # This follows the listing, so that we know the first bytes of any listed copy's original.
        for tail in [tail for tail in self._tails if tail.is_live]:
            if tail.was_truncated():
                self._examined = {entry for entry in self._examined if entry.inode != tail.inode}
                tail.detach()
            elif tail.inode not in live:
                tail.is_live, tail.last_active = False, time.monotonic()
        self._files_wait = False
        unexamined = [entry for entry in entries if entry not in self._examined]
        for entry in self._oldest_first(unexamined):
            if not entry.is_live and len(self._rotated()) >= max_rotated:
                self._files_wait = True
            elif not (entry.is_live and self._files_wait):
                self._examine(entry, earlier_sizes.get(entry[:3], 0))
        if not self._files_wait:
            self._horizon = started - _SLACK_SECONDS

    def _oldest_first(self, entries: list[ListedFile]) -> Iterator[ListedFile]:
        dated = []
        for entry in entries:
            with suppress(OSError):
                modified = math.inf if entry.is_live else entry.path.lstat().st_mtime
                if modified >= self._horizon:
                    dated.append((modified, entry))
                else:
                    self._examined.add(entry)
        return (entry for _, entry in sorted(dated, key=lambda pair: pair[0]))

    def _examine(self, entry: ListedFile, earlier_size: int) -> None:
        try:
            with ExitStack() as cleanup:
                file = cleanup.enter_context(open(open_regular(entry.path), "rb", buffering=0))
                if self._adopt(entry, OpenFile.of(file), earlier_size):
                    cleanup.pop_all()
            self._errors.pop(entry.path, None)
        except FileNotFoundError:
            pass  # It has moved, and the next scan finds it.
        except OSError as error:
            self._report(entry.path, describe(error))
        except CORRUPT as error:
            self._report(entry.path, f"{entry.path}: damaged or cut off: {error}")

    def _adopt(self, entry: ListedFile, opened: OpenFile, earlier_size: int) -> bool:
        """Follow a file unless its content is followed already. Says whether to keep it open."""
        if entry.inode not in (None, opened.inode):
            return False  # Rotated since the listing. The next scan takes the older file first.
        tail = next((tail for tail in self._tails if tail.inode == opened.inode), None)
        if tail and entry.is_live:
            tail.is_live = True
        elif not tail and not entry.is_live:
            tail = self._original(opened)
            original_is_live = tail.is_live if tail else self._copies_live_file(entry, opened)
            if original_is_live or not opened.head:
                return False  # logrotate is still copying. Look again when it has finished.
        self._examined.add(entry)
        if tail and tail.opened:
            return False
        if tail is None:
            # A writer that holds a file open can add to it long after its rotation.
            offset = earlier_size if opened.is_plain else 0
            tail = Tail(entry.path.name, self._zone, opened.head, offset)
            tail.is_live = entry.is_live
            self._tails.append(tail)
        tail.attach(opened)
        return True

    def _original(self, opened: OpenFile) -> Tail | None:
        """The followed file of which this one is a copy, plain or compressed.

        logrotate makes plain copies of live files only. So a plain file that starts like an open,
        plain, rotated file is no copy, but another file with the same first lines. A compressed
        file and the plain one that it was made from can be found in either order.
        """
        for tail in reversed(self._tails):
            are_both_plain = opened.is_plain and tail.opened and tail.opened.is_plain
            if (tail.is_live or not are_both_plain) and tail.is_copied_in(opened.head):
                return tail
        return None

    def _copies_live_file(self, entry: ListedFile, opened: OpenFile) -> bool:
        """Whether this file is a copy of a live file that is too new to be followed yet."""
        if not opened.is_plain or entry.path.parent != self._directory:
            return False
        live = entry.path.with_name(entry.path.name.rpartition(SUFFIX)[0] + SUFFIX)
        with suppress(OSError), open(open_regular(live), "rb") as file:
            return file.read(len(opened.head)) == opened.head
        return False

    def _rotated(self) -> list[Tail]:
        return [tail for tail in self._tails if tail.opened and not tail.is_live]

    def _retire(self) -> Iterator[News]:
        """Close rotated files that have gone quiet, and later forget them."""
        long_ago = time.monotonic() - _LINGER_SECONDS
        rotated = self._rotated()
        surplus = len(rotated) - _MAX_OPEN_ROTATED // 2
        for index, tail in enumerate(tail for tail in rotated if tail.is_drained):
            if index < surplus or tail.last_active < long_ago:
                tail.detach()
        closed = [tail for tail in self._tails if tail.opened is None]
        for index, tail in enumerate(closed):
            if index < len(closed) - _MAX_REMEMBERED or tail.last_active < long_ago:
                self._tails.remove(tail)
                yield News(tail.name, False, tail.finish())

    def _report(self, path: Path, message: str) -> None:
        if self._errors.get(path) != message:
            self._errors[path] = message
            self._on_error(message)
