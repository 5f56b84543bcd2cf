"""The data directory: its layout, its format version and its locks.

archive/format.json    the version, and the archive's identity
archive/*.pack         the segments
archive/*.ends         what retention has left of a pack
archive/manifest.json  which packs there should be
catalogue.sqlite       derived from the packs, as are index/ and rollups/
disk-reserve.ballast   empty space, which is given up when the disk is full
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from perflog.internal.errors import PerflogError, TryLaterError, UsageError
from perflog.internal.files.durable import sync_directory, write_durably
from perflog.internal.files.locks import lock_by
from perfstore.archive.manifest import Manifest
from perfstore.archive.packs import Pack
from perfstore.archive.space import release_ballast

#: The names of the working directories that queries and uploads make.
SCRATCH = re.compile(r"(\.export|derived)-[a-z0-9_]{8}|spill-[0-9a-f]{32}")

_FORMAT = 1
_DERIVED = ("index", "rollups")
# DuckDB takes a question mark for the start of a URL's query, and wants a path in UTF-8.
_UNUSABLE = re.compile("[?\ud800-\udfff]")


class DataDirectory:
    """An open data directory. With `alone`, no other process can have it open."""

    def __init__(self, path: Path, *, create: bool, alone: bool) -> None:
        self.path = path
        self.packs = path / "archive"
        self.catalogue = path / "catalogue.sqlite"
        self.manifest = Manifest(self.packs)
        self._format = self.packs / "format.json"
        self._thread_lock = threading.Lock()
        if not self._format.exists():
            self._create(create)
        if self.packs.stat().st_uid != os.geteuid():
            # The store could not write to the files that another user leaves here.
            raise PerflogError(f"{self.packs} belongs to another user; run this as its owner")
        self._check_writable()
        release_ballast(path)
        with ExitStack() as stack:
            self._claim(_open_directory(path, stack), alone)
            self._descriptor = _open_directory(self.packs, stack)
            with self.locked():
                self.identity = self._read_format()
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def pack(self, number: int) -> Pack:
        return Pack(self.packs, number, self.identity)

    @property
    def epoch(self) -> str:
        """A name for this copy of the archive. One restored from a backup has another."""
        status = self._format.stat()
        facts = f"{self.identity} {status.st_ino} {status.st_ctime_ns}"
        return hashlib.sha256(facts.encode()).hexdigest()[:12]

    def begin_epoch(self) -> None:
        self._format.touch()

    def claim_index(self, *, shared: bool) -> None:
        """Lock the index until `close`. Processes can share OpenSearch, but not DuckDB."""
        descriptor = os.open(self._format, os.O_RDONLY)
        self._stack.callback(os.close, descriptor)
        if not lock_by(descriptor, 0, shared=shared):
            raise TryLaterError(
                f"{self.path} is in use by another process: stop that store, or ask it with --url"
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out every other writer, in this process and in others."""
        with self._thread_lock:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def _create(self, wanted: bool) -> None:
        # Starting afresh over an archive that is not mounted would empty the index.
        if (self.catalogue.exists() or Pack.numbers(self.packs)) and not self._format.exists():
            raise PerflogError(f"{self._format} is missing; restore the archive from a backup")
        if not wanted:
            raise UsageError(f"{self.path} holds no store; give the --data of `serve` or `import`")
        if _UNUSABLE.search(str(self.path.absolute())):
            raise UsageError(
                f"{self.path.absolute()} cannot hold a store: give a path in UTF-8, with no '?'"
            )
        # The store deletes directories that are named like its index or its scratch directories.
        if (taken := self._foreign()) and not self._format.exists():
            raise UsageError(
                f"{self.path} holds no store, but has {taken.name}; give a new or empty directory"
            )
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.packs.mkdir(mode=0o700, exist_ok=True)
        sync_directory(self.path)
        sync_directory(self.path.absolute().parent)

    def _foreign(self) -> Path | None:
        """An entry of the directory whose name a store would use for itself."""
        for path in self.path.glob("*"):
            # An empty one may be a mount point, or a link to another disk.
            is_taken = path.name in _DERIVED and not (path.is_dir() and not os.listdir(path))
            if is_taken or SCRATCH.fullmatch(path.name):
                return path
        return None

    def _check_writable(self) -> None:
        """Even a query writes: it first finishes what a crash or a copy cut short."""
        for part in (self.path, self.packs, *(self.path / name for name in _DERIVED)):
            if part.exists() and not os.access(part, os.W_OK):
                raise UsageError(
                    f"{part} is read-only, and a store must be able to write there; "
                    "to query a snapshot, make a writable copy of it"
                )

    def _claim(self, descriptor: int, alone: bool) -> None:
        if not lock_by(descriptor, 0, shared=not alone):
            remedy = "stop the store first" if alone else "wait until `perfstore reindex` ends"
            raise PerflogError(f"{self.path} is in use; {remedy}")

    def _read_format(self) -> str:
        if not self._format.exists():
            fresh = {"format": _FORMAT, "identity": os.urandom(6).hex()}
            write_durably(self._format, json.dumps(fresh).encode() + b"\n")
        return identity_of(self.path)


def identity_of(data: Path) -> str:
    """The identity of the archive in a data directory, if this version can read its format."""
    path = data / "archive" / "format.json"
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format"]
        if version == _FORMAT:
            return str(fields["identity"])
    except (ValueError, LookupError, TypeError) as error:
        raise PerflogError(f"{path} is damaged; restore it from a backup") from error
    raise PerflogError(
        f"{data} has format {version}, and this version reads format {_FORMAT}; upgrade arc-perflog"
    )


def is_snapshot(data: Path) -> bool:
    """Whether `data` holds an archive that can only be read."""
    return (data / "archive" / "format.json").exists() and not os.access(data / "archive", os.W_OK)


def _open_directory(path: Path, stack: ExitStack) -> int:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    stack.callback(os.close, descriptor)
    return descriptor
