"""Following a perflog directory, so that each new line is seen once, however files are rotated.

An open file is followed through any rename or removal. A file that was rotated before it was ever
seen is found under its new name. A compressed or copied file is told from a new one by its first
bytes, and reading goes on in it only if the original is no longer open.
"""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator, Set
from contextlib import ExitStack, suppress
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from perflog.internal.compression import CORRUPT
from perflog.internal.errors import describe
from perflog.internal.files.directory import SUFFIX, open_regular
from perflog.internal.files.names import SPOOL_FOLDERS, is_live, record_names
from perflog.internal.reading.parser import Item
from perflog.internal.reading.tail import Opened, Tail

#: How long a rotated file stays open for a slow writer, and is then remembered, in seconds.
_LINGER = 60
#: Allows for coarse file times, and for a rename that a listing misses. In seconds.
_SLACK = 5
_TICK = 1.1
_MOST_ROTATED = 64
_MOST_REMEMBERED = 1024
_BYTES_PER_POLL = 2**20
_LEAST_SHARE = 2**14


class News(NamedTuple):
    """What one file has gained."""

    #: The file's name when it was first seen, such as `arex.perflog`.
    name: str
    #: Whether writers still find it under that name, as of the start of this poll.
    is_live: bool
    items: list[Item]


class _Entry(NamedTuple):
    """A listed file. One that is listed otherwise than before is worth another look."""

    path: Path
    is_live: bool = False
    inode: tuple[int, int] | None = None
    size: int = 0
    modified: int = 0


class _SpoolFolder:
    """It can hold many thousands of files, so each name is dealt with once. None is used again."""

    def __init__(self, path: Path, listing: Callable[[Path], set[str]]) -> None:
        self._path = path
        self._listing = listing
        self._listed_at: int | None = None
        self._known: set[str] = set()
        self._waiting: list[_Entry] = []

    def waiting(self, examined: Set[_Entry]) -> list[_Entry]:
        self._waiting = [entry for entry in self._waiting if entry not in examined]
        try:
            changed = self._path.stat().st_mtime_ns
        except OSError:
            return []
        if changed != self._listed_at:
            # A further change within the file system's tick would leave the time as it is.
            self._listed_at = changed if abs(time.time() - changed / 1e9) > _TICK else None
            listing = self._listing(self._path)
            new = record_names(listing, self._known)
            self._known = (self._known & listing).union(new)
            self._waiting = [entry for entry in self._waiting if entry.path.name in listing]
            self._waiting += (_Entry(self._path / name) for name in new)
        return self._waiting


class Follower:
    """Follows from the moment that it is made. The directory need not exist yet.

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
        #: Oldest first.
        self._tails: list[Tail] = []
        self._examined: set[_Entry] = set()
        self._errors: dict[Path, str] = {}
        self._spools = [_SpoolFolder(directory / name, self._listing) for name in SPOOL_FOLDERS]
        #: A rotated file that was last written before this holds nothing new.
        self._horizon = (since.timestamp() if since else time.time()) - _SLACK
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
        self._scan(_MOST_ROTATED)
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
                budget = max(budget - tail.last_read, _LEAST_SHARE)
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

    def _scan(self, most_rotated: float) -> None:
        started = time.time()
        entries = list(self._directory_entries())
        for folder in self._spools:
            entries += folder.waiting(self._examined)
        changed = {entry[:3]: entry.size for entry in self._examined.difference(entries)}
        self._examined.intersection_update(entries)
        live = {entry.inode for entry in entries if entry.is_live}
        # After the listing, so that the original of any copy in it has shown its first bytes.
        for tail in [tail for tail in self._tails if tail.is_live]:
            if tail.was_truncated():
                self._examined = {entry for entry in self._examined if entry.inode != tail.inode}
                tail.detach()
            elif tail.inode not in live:
                tail.is_live, tail.active = False, time.monotonic()
        self._files_wait = False
        unexamined = [entry for entry in entries if entry not in self._examined]
        for entry in self._oldest_first(unexamined):
            if not entry.is_live and len(self._rotated()) >= most_rotated:
                self._files_wait = True
            elif not (entry.is_live and self._files_wait):
                self._examine(entry, changed.get(entry[:3], 0))
        if not self._files_wait:
            self._horizon = started - _SLACK

    def _oldest_first(self, entries: list[_Entry]) -> Iterator[_Entry]:
        dated = []
        for entry in entries:
            with suppress(OSError):
                modified = math.inf if entry.is_live else entry.path.lstat().st_mtime
                if modified >= self._horizon:
                    dated.append((modified, entry))
                else:
                    self._examined.add(entry)
        return (entry for _, entry in sorted(dated, key=lambda pair: pair[0]))

    def _examine(self, entry: _Entry, earlier_size: int) -> None:
        try:
            with ExitStack() as cleanup:
                file = cleanup.enter_context(open(open_regular(entry.path), "rb", buffering=0))
                if self._adopt(entry, Opened.of(file), earlier_size):
                    cleanup.pop_all()
            self._errors.pop(entry.path, None)
        except FileNotFoundError:
            pass  # It has moved, and the next scan finds it.
        except OSError as error:
            self._report(entry.path, describe(error))
        except CORRUPT as error:
            self._report(entry.path, f"{entry.path}: damaged or cut off: {error}")

    def _adopt(self, entry: _Entry, opened: Opened, earlier_size: int) -> bool:
        """Follow a file, unless what it holds is being followed already."""
        inode, head = opened.inode, opened.head
        if entry.inode not in (None, inode):
            return False  # Swapped since the listing. The old one must come first.
        tail = next((tail for tail in self._tails if tail.inode == inode), None)
        if tail and entry.is_live:
            tail.is_live = True
        elif not tail and not entry.is_live:
            if not head:
                return False
            tail = self._original(opened)
            if tail.is_live if tail else self._is_still_live(entry, opened):
                return False  # Look again once logrotate has truncated the original.
        self._examined.add(entry)
        if tail and tail.opened:
            return False
        if tail is None:
            # A writer that holds a file open can add to it long after its rotation.
            tail = Tail(entry.path.name, self._zone, head, earlier_size if opened.is_plain else 0)
            tail.is_live = entry.is_live
            self._tails.append(tail)
        tail.attach(opened)
        return True

    def _original(self, opened: Opened) -> Tail | None:
        """Nothing makes a plain copy of a rotated file, so one that looks like that is another."""
        for tail in reversed(self._tails):
            can_be_copied = tail.is_live or tail.opened is None or not opened.is_plain
            if can_be_copied and tail.is_copied_in(opened.head):
                return tail
        return None

    def _is_still_live(self, entry: _Entry, opened: Opened) -> bool:
        """Whether this is a copy of a live file that is new, and so is not followed yet."""
        if not opened.is_plain or entry.path.parent != self._directory:
            return False
        live = entry.path.with_name(entry.path.name.rpartition(SUFFIX)[0] + SUFFIX)
        with suppress(OSError), open(open_regular(live), "rb") as file:
            return file.read(len(opened.head)) == opened.head
        return False

    def _rotated(self) -> list[Tail]:
        return [tail for tail in self._tails if tail.opened and not tail.is_live]

    def _retire(self) -> Iterator[News]:
        long_ago = time.monotonic() - _LINGER
        rotated = self._rotated()
        surplus = len(rotated) - _MOST_ROTATED // 2
        for index, tail in enumerate(tail for tail in rotated if tail.is_drained):
            if index < surplus or tail.active < long_ago:
                tail.detach()
        closed = [tail for tail in self._tails if tail.opened is None]
        for index, tail in enumerate(closed):
            if index < len(closed) - _MOST_REMEMBERED or tail.active < long_ago:
                self._tails.remove(tail)
                yield News(tail.name, False, tail.finish())

    def _directory_entries(self) -> Iterator[_Entry]:
        for name in record_names(self._listing(self._directory)):
            path = self._directory / name
            with suppress(OSError):
                status = path.lstat()
                growth = () if is_live(name) else (status.st_size, status.st_mtime_ns)
                yield _Entry(path, is_live(name), (status.st_dev, status.st_ino), *growth)

    def _listing(self, folder: Path) -> set[str]:
        try:
            return set(os.listdir(folder))
        except FileNotFoundError:
            return set()
        except OSError as error:
            self._report(folder, describe(error))
            return set()

    def _report(self, path: Path, message: str) -> None:
        if self._errors.get(path) != message:
            self._errors[path] = message
            self._on_error(message)
