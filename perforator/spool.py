"""The spool: rotated files, each under the name that is its identity at the store for good."""

from __future__ import annotations

import errno
import fcntl
import os
import re
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, cast

from perflog.internal.compression import CORRUPT, zstd
from perflog.internal.errors import TryLaterError
from perflog.internal.files.directory import (
    SUFFIX,
    UnsafePathError,
    closing_descriptor,
    open_regular,
    opened_directory,
)
from perflog.internal.files.durable import TEMPORARY_SUFFIX, replacing
from perflog.internal.files.locks import lock_by

#: How long a file must go unchanged before we take it that no writer will add to it.
STILL_SECONDS = 3600
COMPRESSED = ".zst"
REASON = ".reason"

_NAME = re.compile(r"([\w.-]{1,200}\.perflog)(\.zst)?", re.A)
_WITH_CHECKSUM: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}


class UnsendableError(Exception):
    """A spool file can never be sent as it is. The message says why."""


def is_recent(then: float, now: float) -> bool:
    """Whether a writer may still be at work. A time far ahead is from a clock that was wrong."""
    return abs(now - then) < STILL_SECONDS


def new_name(stem: str, identity: str | None = None) -> str:
    """A spool file's name. Unless `identity` is given, it has the time and 128 random bits."""
    if identity is None:
        identity = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(16).hex()}"
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', stem)[:64]}-{identity}{SUFFIX}"


class SpoolFile:
    """One file of the spool. `name` stays the same when it is compressed."""

    def __init__(self, directory: Path, name: str, compressed: bool) -> None:
        self._directory = directory
        self.name = name
        self.compressed = compressed

    @property
    def path(self) -> Path:
        return self._directory / self._filename

    @property
    def _filename(self) -> str:
        return self.name + COMPRESSED if self.compressed else self.name

    @cached_property
    def status(self) -> os.stat_result:
        # Not through `path`: with thousands of files, making a Path costs more than the call.
        return os.lstat(f"{self._directory}/{self._filename}")

    @property
    def modified(self) -> float:
        return self.status.st_mtime

    def size(self) -> int:
        """The size in uncompressed bytes."""
        if not self.compressed:
            return self.status.st_size
        with suppress(zstd.ZstdError, OSError), open(open_regular(self.path), "rb") as file:
            size = zstd.get_frame_info(file.read(18)).decompressed_size
            if size is not None:
                return size
        return self.verify()

    def verify(self) -> int:
        """Read it all, so that the checksum at the end is checked, and return the size."""
        with self.open() as content:
            return sum(map(len, iter(lambda: content.read(2**18), b"")))

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The uncompressed content, seekable. Damage is an `UnsendableError`."""
        try:
            with open(open_regular(self.path), "rb") as file:
                yield cast(BinaryIO, zstd.ZstdFile(file)) if self.compressed else file
        except CORRUPT as error:
            raise UnsendableError(f"it is corrupt ({error})") from error
        except OSError as error:
            if isinstance(error, UnsafePathError) or error.errno in (errno.EIO, errno.EACCES):
                raise UnsendableError(f"it cannot be read ({error.strerror})") from error
            raise

    def is_still(self, now: float) -> bool:
        """Whether no writer will add to this file any more."""
        if self.compressed:
            return True
        if is_recent(self.modified, now):
            return False
        # A writer may have opened a long idle file just before the rotation, which set its ctime.
        has_writer = self.has_writer()
        return not (is_recent(self.status.st_ctime, now) if has_writer is None else has_writer)

    def has_writer(self) -> bool | None:
        """Whether a process has it open for writing, or None if the file system cannot tell."""
        try:
            with open(open_regular(self.path), "rb") as file:
                # The kernel refuses a read lease on a file that is open for writing. A broken
                # lease sends SIGIO, which kills, so ask for the harmless SIGURG instead.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return True if error.errno == errno.EAGAIN else None
        return False

    def has_grown(self) -> bool:
        """Whether a writer has added to it since `status` was taken."""
        return os.lstat(self.path).st_size != self.status.st_size


class Spool:
    """The directory `spool/` in the perflog directory. Only the holder of `lock` changes it."""

    def __init__(self, perflog_directory: Path) -> None:
        self.path = perflog_directory / "spool"
        #: Where logrotate's files wait until they are named and queued.
        self.intake = self.path / "intake"
        self.aside = self.path / "aside"

    def verify(self, *, for_owner: bool = False) -> None:
        """Refuse a spool whose path another user could point elsewhere while we work in it.

        `for_owner` judges it as its directory's owner would, whoever we are.
        """
        with suppress(FileNotFoundError):
            with opened_directory(self.path.parent) as directory:
                status = os.fstat(directory)
            user = status.st_uid if for_owner else os.geteuid()
            _require_own(self.path.parent, status, user)
            status = os.lstat(self.path)
            if not stat.S_ISDIR(status.st_mode):
                raise UnsafePathError(self.path, "not a directory; remove it")
            _require_own(self.path, status, user)
            if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                raise UnsafePathError(self.path, "others can write to it; chmod it to 0700")

    @contextmanager
    def lock(self, wait: float) -> Iterator[None]:
        """Create the spool if need be, and keep other publishers out."""
        self.verify()
        self.path.mkdir(0o700, exist_ok=True)
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        with closing_descriptor(os.open(self.path / "lock", flags, 0o600)) as descriptor:
            if not lock_by(descriptor, time.monotonic() + wait):
                raise TryLaterError(f"another perforator is at work in {self.path}")
            yield

    def files(self) -> list[SpoolFile]:
        found: dict[str, bool] = {}
        for match in filter(None, map(_NAME.fullmatch, names_in(self.path))):
            # Both forms exist if a compression was cut short. The plain one may have grown.
            found[match[1]] = bool(match[2]) and match[1] not in found
        return [SpoolFile(self.path, name, compressed) for name, compressed in found.items()]

    def find(self, name: str) -> SpoolFile | None:
        forms = (SpoolFile(self.path, name, compressed) for compressed in (False, True))
        return next((file for file in forms if os.path.lexists(file.path)), None)

    @contextmanager
    def compressing(self, name: str, modified_ns: int) -> Iterator[BinaryIO]:
        """Yield what becomes the compressed file called `name`, if the block ends well."""
        with replacing(self.path / (name + COMPRESSED)) as file:
            yield file
            file.flush()
            os.utime(file.fileno(), ns=(modified_ns, modified_ns))

    def set_aside(self, path: Path, reason: str) -> str:
        """Take a file out of the queue, and return the line that reports it."""
        self.aside.mkdir(0o700, exist_ok=True)
        path.rename(self.aside / path.name)
        with suppress(OSError):  # The disk may be full, and the move matters more.
            (self.aside / (path.name + REASON)).write_text(f"{reason}\n", errors="replace")
        return f"set {path.name} aside in {self.aside}: {reason}; see `perforator status`"

    def files_aside(self) -> list[Path]:
        names = sorted(names_in(self.aside))
        return [self.aside / name for name in names if not name.endswith(REASON)]

    def sweep(self) -> None:
        """Remove what a killed publisher left half done, and reasons whose file is gone."""
        names = set(names_in(self.path))
        for name in names:
            if name.startswith(".") and name.endswith(TEMPORARY_SUFFIX):
                os.unlink(self.path / name)
            elif name.endswith(SUFFIX) and name + COMPRESSED in names:
                os.unlink(self.path / (name + COMPRESSED))
        aside = set(names_in(self.aside))
        for name in aside:
            if name.endswith(REASON) and name.removesuffix(REASON) not in aside:
                os.unlink(self.aside / name)


def write_frame(target: BinaryIO, source: BinaryIO, size: int) -> None:
    """Compress the next `size` bytes of `source`, with that size and a checksum in the frame."""
    compressor = zstd.ZstdCompressor(options=_WITH_CHECKSUM)
    compressor.set_pledged_input_size(size)
    while size:
        chunk = source.read(min(size, 2**18))
        if not chunk:
            raise UnsendableError("it shrank while it was read")
        target.write(compressor.compress(chunk))
        size -= len(chunk)
    target.write(compressor.flush())


def names_in(directory: Path) -> list[str]:
    """A directory that does not exist is empty. One that cannot be read is an error."""
    try:
        return os.listdir(directory)
    except FileNotFoundError:
        return []


def _require_own(path: Path, status: os.stat_result, user: int) -> None:
    if status.st_uid != user:
        raise UnsafePathError(
            path, f"belongs to another user (uid {status.st_uid}); run perforator as its owner"
        )
