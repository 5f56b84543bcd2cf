"""The local store: a cache of this host's own files, published or not, that keeps its work.

It is an ordinary store, which several processes may have open. The files are only read, and none
of the publisher's locks is taken. A cache directory has one store for each way of reading them:

    FORMAT-KEY-RANDOM/             KEY stands for the perflog directory, the host name and the zone
    FORMAT-KEY-RANDOM/files.json   the files that need no second look

With RANDOM, a process whose store was deleted cannot write into the one that replaced it.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, TryLaterError, describe
from perflog.internal.files import bundles
from perflog.internal.files.names import local_files
from perflog.internal.times import host_zone_name
from perfstore import cancelling
from perfstore.archive import Damaged, Unreadable
from perfstore.index import IndexDamagedError
from perfstore.index.shared import SharedIndex, turn
from perfstore.ingest import Progress, Retention
from perfstore.ingest.files import IDLE_SECONDS, import_file
from perfstore.store import MIN_MEMORY, Store

FORMAT = 1

_ROLLUP_DAYS = 400
#: The archive and the index together take about this many times the size of the archive.
_GROWTH = 3
_SEEN = "files.json"
#: A spool file that can no longer change. A bundle may still gain members.
_SEALED = re.compile(rf"(?!{re.escape(bundles.PREFIX)}).*\.perflog\.zst")
#: A store with another format or key is deleted once no one has used it for this long.
_UNUSED_SECONDS = 14 * 86400
#: A first run catches up this often, since the memory that a step takes grows with its records.
_STEP_RECORDS = 100_000
#: ARC may need the same disk.
_MIN_FREE_BYTES = 200 << 20


class DeletedError(PerflogError):
    """The store was deleted while it was open."""


@contextmanager
def local_copy(config: Config, on_error: Callable[[str], object]) -> Iterator[LocalCopy]:
    """The store as the last run left it. `on_error` is told once of each unreadable file."""
    host, zone = config.hostname.lower(), config.timezone or host_zone_name()
    key = hashlib.sha256(ascii((config.directory.resolve(), host, zone)).encode()).hexdigest()
    with turn(cache := _cache_directory(config)):
        store = _open(cache, f"{FORMAT}-{key[:12]}-")
    with store:
        store.decisions = config.directory
        try:
            yield LocalCopy(store, config, zone, on_error)
        except IndexDamagedError as error:
            store.index.clear()
            raise TryLaterError("the index was damaged; the next run builds it again") from error


def _cache_directory(config: Config) -> Path:
    """The first that we can keep private. Only the perflog directory's owner gets the first."""
    user = os.geteuid()
    for cache in (
        config.directory / "cache",
        Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "arc-perflog"),
        Path(os.environ.get("TMPDIR") or "/var/tmp", f"arc-perflog-{user}"),
    ):
        with suppress(OSError):
            parent = cache.parent.stat()
            # Whoever else could rename it could make us write, as root, wherever they like.
            is_guarded = parent.st_mode & stat.S_ISVTX or not parent.st_mode & 0o022
            if parent.st_uid in (0, user) and is_guarded:
                cache.mkdir(0o700, exist_ok=True)
                status = cache.lstat()
                if stat.S_ISDIR(status.st_mode) and status.st_uid == user:
                    cache.chmod(0o700)
                    return cache.absolute()
    raise PerflogError(f"cannot keep a private cache in {cache}; set TMPDIR to another directory")


def _open(cache: Path, prefix: str) -> Store:
    """Open the store whose name starts so. One that is damaged or partly deleted is replaced."""
    for other in cache.glob("[0-9]*-*-*"):
        is_unused = time.time() - other.stat().st_mtime > _UNUSED_SECONDS
        if is_unused and not other.name.startswith(prefix):
            shutil.rmtree(other, ignore_errors=True)
    fresh = cache / f"{prefix}{os.urandom(4).hex()}"
    for seen in cache.glob(f"{prefix}*/{_SEEN}"):
        try:
            store = Store(seen.parent, create=False, memory=MIN_MEMORY, is_shared=True)
            if not store.archive.is_partial:
                seen.parent.touch()
                return store
            store.close()
        except TryLaterError:
            raise
        except PerflogError:
            pass
        seen.unlink()
    store = Store(fresh, memory=MIN_MEMORY, is_shared=True)
    for old in set(cache.glob(f"{prefix}*")) - {fresh}:
        with suppress(OSError):  # They say what the administrator has been told already.
            (old / "incidents").rename(fresh / "incidents")
        shutil.rmtree(old, ignore_errors=True)
    (fresh / _SEEN).touch()
    return store


class LocalCopy:
    def __init__(
        self, store: Store, config: Config, zone: str, on_error: Callable[[str], object]
    ) -> None:
        self.store, self.host = store, config.hostname.lower()
        #: What has been reported as unreadable.
        self.errors: set[str] = set()
        self._config, self._zone, self._on_error = config, zone, on_error

    def is_empty(self) -> bool:
        return not any(host["records"] for host in self.store.hosts())

    def refresh(self, progress: Progress | None = None) -> None:
        """Take in what the files have gained, and drop what is too old or too much."""
        store, config = self.store, self._config
        if not (store.data / _SEEN).exists():
            raise DeletedError(f"{store.data} was deleted; run this again, to build it anew")
        with turn(store.data.parent):
            horizon = store.archive.horizon()
            most = config.max_size // _GROWTH
            retention = Retention(store.archive, store.writer, config.keep_days, _ROLLUP_DAYS, most)
            # A directory that has come to rest keeps its records, just as it keeps its files.
            if self._take_files(progress) or self.errors:
                retention.expire_records()
            self._catch_up()
            if store.archive.horizon() != horizon:
                retention.expire_rollups()

    def _catch_up(self) -> None:
        with cast(SharedIndex, self.store.index).held():
            self.store.catch_up()

    def _take_files(self, progress: Progress | None) -> bool:
        """Returns whether any file has changed.

        The list of files only saves work: one that it lacks is compared with the archive. It has
        the names of sealed files, which are not even opened, and each other's inode, size and time.
        """
        directory, path, known = self._config.directory, self.store.data / _SEEN, set()
        spool, seen = directory / "spool", set()
        with suppress(OSError, ValueError):
            known = set(json.loads(path.read_bytes()))
            seen = known.intersection(os.listdir(spool))
        waiting = 0

        def advance(records: int) -> None:
            nonlocal waiting
            if progress:
                progress(records)
            if (waiting := waiting + records) >= _STEP_RECORDS:
                waiting = 0
                self._catch_up()

        for source, file in local_files(directory, self._report, known):
            cancelling.check()
            status, stamp = os.fstat(file.fileno()), source.name
            if source.parent != spool or not _SEALED.fullmatch(stamp):
                is_idle = time.time() - status.st_mtime > IDLE_SECONDS
                stamp = f"{status.st_ino}/{status.st_size}/{status.st_mtime_ns}/{is_idle:d}"
            try:
                if stamp not in known:
                    if shutil.disk_usage(path).free < _MIN_FREE_BYTES:
                        self._report(f"{path.parent}: the disk is too full to take in more records")
                        break
                    import_file(
                        self.store.uploads, file, source.name, self.host, self._zone, advance
                    )
                seen.add(stamp)
            except (Unreadable, Damaged, OSError) as error:
                self._report(f"{source}: {getattr(error, 'strerror', None) or error}")
        if seen != known:
            with suppress(OSError):
                path.write_text(json.dumps(list(seen)))
        return seen != known

    def _report(self, error: str | OSError) -> None:
        message = error if isinstance(error, str) else describe(error)
        if isinstance(error, PermissionError):
            message += "; run this as the directory's owner"
        if message not in self.errors:
            self.errors.add(message)
            self._on_error(message)
