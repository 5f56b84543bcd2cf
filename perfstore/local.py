"""A throwaway store with a copy of this host's own files, published or not.

The files are only read, and none of their locks is taken, so publishing goes on undisturbed.
"""

from __future__ import annotations

import fcntl
import hashlib
import io
import os
import re
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from perflog.internal.compression import CORRUPT
from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, describe
from perflog.internal.files import bundles
from perflog.internal.files.names import is_live, local_files
from perflog.internal.reading.stream import content_of, modification_time
from perflog.internal.records.line import MAX_LINE
from perflog.internal.times import host_zone_name
from perfstore import cancelling
from perfstore.archive import Origin
from perfstore.ingest import Progress
from perfstore.store import MIN_MEMORY, Store

_PREFIX = "perfstore-local-"
#: Small files of one system are joined into segments of this size, which decode far faster.
_SEGMENT = 8 * 2**20
_HEAD = 4096
#: A rotated file that has been idle for this long has no writer left to finish its last line.
_IDLE_SECONDS = 3600


@contextmanager
def local_copy(config: Config, on_error: Callable[[str], object]) -> Iterator[LocalCopy]:
    """An empty copy, which `refresh` fills. `on_error` is told once of each unreadable file."""
    # /tmp is often memory, and a fortnight of a busy host takes a few hundred megabytes.
    parent = os.environ.get("TMPDIR") or ("/var/tmp" if os.access("/var/tmp", os.W_OK) else None)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as name, _locked(Path(name)):
        _remove_abandoned(Path(name).parent)
        with Store(Path(name, "data"), memory=MIN_MEMORY) as store:
            yield LocalCopy(store, config, on_error)


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _remove_abandoned(parent: Path) -> None:
    """Remove the copies of runs that were killed, as by a monitoring system's time limit."""
    for directory in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            # A run makes `data` only once it holds the lock.
            if directory.lstat().st_uid == os.geteuid() and (directory / "data").exists():
                with _locked(directory):
                    shutil.rmtree(directory)


@dataclass
class _Taken:
    """How much of one file's content is in the store, and a digest of how that starts."""

    size: int = 0
    head: bytes = b""


class LocalCopy:
    """Takes each line once, though its file grows, is renamed, compressed or put in a bundle."""

    def __init__(self, store: Store, config: Config, on_error: Callable[[str], object]) -> None:
        self.store = store
        self.host = config.hostname.lower()
        self._directory = config.directory
        self._zone = config.timezone or host_zone_name()
        self._on_error = on_error
        #: What has been reported as unreadable.
        self.errors: set[str] = set()
        self._unchanged: set[tuple[int, ...]] = set()
        self._by_first_line: dict[bytes, list[_Taken]] = defaultdict(list)
        # For each system: lines that wait for a segment, their file's time, and the bytes stored.
        self._waiting: dict[str, bytearray] = defaultdict(bytearray)
        self._modified: dict[str, datetime | None] = {}
        self._offsets: Counter[str] = Counter()

    def is_empty(self) -> bool:
        return not any(host["records"] for host in self.store.hosts())

    def refresh(self, progress: Progress | None = None) -> None:
        """Store what the files have gained."""
        seen: set[tuple[int, ...]] = set()
        for path, file in local_files(self._directory, lambda error: self._report(describe(error))):
            cancelling.check()
            status = os.fstat(file.fileno())
            is_done = not is_live(path.name) or path.parent != self._directory
            is_done = is_done and time.time() - status.st_mtime > _IDLE_SECONDS
            stamp = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, is_done)
            seen.add(stamp)
            if stamp in self._unchanged:
                continue
            modified = modification_time(file.fileno())
            for system, lines in self._gained(path, file, is_done):
                self._waiting[system] += lines
                self._modified[system] = modified
                if len(self._waiting[system]) >= _SEGMENT:
                    self._store(system, progress)
        self._unchanged = seen
        for system in list(self._waiting):
            self._store(system, progress)

    def _gained(self, path: Path, file: BinaryIO, is_done: bool) -> Iterator[tuple[str, bytes]]:
        try:
            is_bundle = path.name.startswith(bundles.PREFIX)
            members = bundles.read_members(file) if is_bundle else []
            file.seek(0)
            content = content_of(file)
            parts = ((each.name, io.BytesIO(content.read(each.size))) for each in members)
            for name, part in parts if is_bundle else [(path.name, content)]:
                system = re.split("[^a-z]", name)[0]
                yield from ((system, lines) for lines in self._new_lines(part, is_done))
        except (OSError, ValueError, *CORRUPT) as error:
            self._report(f"{path}: {getattr(error, 'strerror', None) or error}")

    def _new_lines(self, content: io.BufferedIOBase, is_done: bool) -> Iterator[bytes]:
        block = content.read(_HEAD)
        head, taken = block, self._taken_of(block)
        skip, unended = taken.size, b""
        while block:
            block, skip = block[skip:], max(0, skip - len(block))
            unended += block
            end = unended.rfind(b"\n") + 1
            block = content.read1(2**20)
            if (is_done and not block) or len(unended) - end > MAX_LINE:
                end = len(unended)
            if end:
                lines, unended = unended[:end], unended[end:]
                taken.size += end
                taken.head = _digest(head[: taken.size])
                yield lines if lines.endswith(b"\n") else lines + b"\n"

    def _taken_of(self, head: bytes) -> _Taken:
        """A file is known by its first bytes, since its name and its inode change."""
        alike = self._by_first_line[_digest(head.partition(b"\n")[0])]
        for taken in alike:
            if not taken.size or taken.head == _digest(head[: taken.size]):
                return taken
        alike.append(_Taken())
        return alike[-1]

    def _store(self, system: str, progress: Progress | None) -> None:
        lines, names = self._waiting.pop(system), (self.host,)
        origin = Origin(
            self.host,
            names,
            "this host",
            "",
            f"{system}.perflog",
            self._zone,
            self._modified[system],
        )
        try:
            receipt = self.store.accept(origin, io.BytesIO(lines), self._offsets[system])
        except PerflogError as error:
            cancelling.check()
            self._report(f"some of the {system} files cannot be read: {error}")
            return
        self._offsets[system] = receipt.end
        if progress:
            progress(receipt.records)

    def _report(self, message: str) -> None:
        if message not in self.errors:
            self.errors.add(message)
            self._on_error(message)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
