"""Taking over what logrotate left, while it may be at work on the same files.

A leftover is first claimed, by a rename into the spool's intake, so that logrotate cannot put
another file under its name while we read it. It then gets its name from its content.
"""

from __future__ import annotations

import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from perflog.internal.compression import CORRUPT, unpacked
from perflog.internal.config.load import Config
from perflog.internal.errors import describe
from perflog.internal.files.directory import SUFFIX, open_regular
from perflog.internal.files.durable import sync_directory
from perflog.internal.files.names import is_compressed, is_profile, is_rotated, plain_name
from perforator.old_logs import old_times
from perforator.rotation import regular_files
from perforator.spool import Spool, UnsendableError, is_recent, names_in, new_name, write_frame

#: A file's device and inode.
FileId = tuple[int, int]

_CLAIM_PREFIX = re.compile(r"^[0-9a-f]{16}-")


def leftovers(config: Config, now: float, problems: list[str]) -> dict[Path, os.stat_result]:
    """logrotate's files, less the site's old logs and those that it is busy compressing."""
    directory, old = config.directory, old_times(config)
    names = set(filter(is_rotated, names_in(directory)))
    found = dict(regular_files((directory / name for name in sorted(names)), problems, old))
    for path, status in list(found.items()):
        twin = plain_name(path.name)
        has_twin = twin != path.name and twin in names
        # Twins that are still there after an hour are those of a logrotate that was killed.
        if has_twin and is_recent(status.st_mtime, now):
            found.pop(directory / twin, None)
            del found[path]
    return {path: status for path, status in found.items() if not _is_profile(path)}


def claim(config: Config, spool: Spool, now: float, problems: list[str]) -> None:
    """Move the leftovers into the intake."""
    for path in leftovers(config, now, problems):
        try:
            spool.intake.mkdir(0o700, exist_ok=True)
            path.rename(spool.intake / f"{os.urandom(8).hex()}-{path.name}")
        except FileNotFoundError:
            continue
        except OSError as error:
            problems.append(f"cannot move into the spool: {describe(error)}")


def admit(spool: Spool, busy: set[FileId], now: float, problems: list[str]) -> None:
    """Move the claimed files from the intake into the queue."""
    claimed = regular_files((spool.intake / name for name in names_in(spool.intake)), problems)
    for path, status in list(claimed):
        stem = original_name(path.name).partition(SUFFIX)[0]
        if (status.st_dev, status.st_ino) in busy:
            continue
        try:
            if is_compressed(path.name):
                _admit_compressed(spool, path, stem)
            else:
                _admit_plain(spool, path, stem)
        except UnsendableError as error:
            # A file that is still being compressed looks cut off too.
            if not is_recent(status.st_mtime, now):
                problems.append(spool.set_aside(path, str(error)))
        except OSError as error:
            problems.append(f"cannot move {path} into the queue: {error.strerror}")


def original_name(name: str) -> str:
    """What a file was called before it was claimed."""
    return _CLAIM_PREFIX.sub("", name)


def files_in_use() -> set[FileId]:
    """The files that a running logrotate has open, as far as we may see.

    With `copytruncate` it goes on copying a file that we have just rotated, and then empties it.
    Publishing that file before logrotate is done would publish its records twice.
    """
    opened = set()
    for pid in filter(str.isdigit, names_in(Path("/proc"))):
        with suppress(OSError):
            with open(f"/proc/{pid}/comm", "rb", buffering=0) as name:
                if name.read(16) != b"logrotate\n":
                    continue
            for descriptor in os.scandir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    # Not its other logs, which could lie on a mount that hangs.
                    if ".perflog" in os.readlink(descriptor):
                        status = descriptor.stat()
                        opened.add((status.st_dev, status.st_ino))
    return opened


def _admit_plain(spool: Spool, path: Path, stem: str) -> None:
    with open(open_regular(path), "rb") as content:
        digest, size = _measure(content)
    name = new_name(stem, digest)
    held = spool.find(name)
    if held and held.compressed:
        path.unlink()
    else:
        # A plain file of this name is another file with the same lines, since a rename takes a
        # file only once. An empty file gets a random name too: a slow writer may yet fill it.
        path.rename(spool.path / (new_name(stem) if held or not size else name))
    sync_directory(spool.path)


def _admit_compressed(spool: Spool, path: Path, stem: str) -> None:
    with _unpacked(path) as content:
        digest, size = _measure(content)
    status = os.lstat(path)
    name = new_name(stem, digest)
    held = spool.find(name)
    # logrotate gives a compressed file the time of its original; old versions, to the second.
    if (
        held
        and held.compressed
        and status.st_mtime_ns not in (held.status.st_mtime_ns, int(held.modified) * 10**9)
    ):
        name = new_name(stem, f"{digest}-{status.st_mtime_ns}")
        held = spool.find(name)
    if size and not held:
        with (
            spool.compressing(name, status.st_mtime_ns) as target,
            _unpacked(path) as content,
        ):
            write_frame(target, content, size)
    path.unlink()


@contextmanager
def _unpacked(path: Path) -> Iterator[BinaryIO]:
    with open(open_regular(path), "rb") as file:
        try:
            content = unpacked(file)
            if isinstance(content, io.BufferedReader):
                raise UnsendableError("it is corrupt (not gzip, zstd, xz or bzip2)")
            yield cast(BinaryIO, content)
        except CORRUPT as error:
            raise UnsendableError(f"it is corrupt ({error})") from error


def _measure(content: BinaryIO) -> tuple[str, int]:
    digest, size = hashlib.sha256(), 0
    while chunk := content.read(2**18):
        digest.update(chunk)
        size += len(chunk)
    return digest.hexdigest(), size


def _is_profile(path: Path) -> bool:
    if path.name.startswith("infosys.perflog-") and path.suffix == ".gz":
        with suppress(OSError, *CORRUPT), open(open_regular(path), "rb") as file:
            return is_profile(unpacked(file))
    return False
