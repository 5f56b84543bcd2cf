"""Which files of a perflog directory hold records: live ones, logrotate's and the spool's."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Iterator, Set
from pathlib import Path
from typing import BinaryIO, cast

from perflog.internal.files.directory import SUFFIX, open_regular

#: Where files go from the directory, in that order. logrotate's pass through the first.
SPOOL_FOLDERS = ("spool/intake", "spool")

_COMPRESSED = (".gz", ".zst", ".xz", ".bz2")

# `.1`, `.2.gz`, `-20261225.gz`, `.1.gz-2026122508.backup`, and a site's own `dateformat`.
_ENDING = "|".join(map(re.escape, _COMPRESSED))
# A date may follow with no separator. A short number there, as in `.perflog2`, is a person's copy.
_STAMP = r"(?:[-._][0-9]|(?<=\.perflog)[0-9]{4})[-._:T0-9]{0,30}"
_ROTATED = re.compile(rf"[^.].*\.perflog(?:{_STAMP}(?:{_ENDING})?){{0,2}}")
# logrotate's `.backup` follows the date and the hour. Any other is a person's copy.
_SET_ASIDE = re.compile(r"(?<=-[0-9]{10})\.backup\Z")
_IDENTITY_SIZE = 256


def is_live(name: str) -> bool:
    """Whether writers append to a file of this name."""
    return name.endswith(SUFFIX) and not name.startswith(".")


def is_rotated(name: str) -> bool:
    """Whether this is what logrotate, or a person with gzip, has made of a live file."""
    stem = plain_name(_SET_ASIDE.sub("", name))
    return not is_live(name) and _ROTATED.fullmatch(stem) is not None


def is_compressed(name: str) -> bool:
    """Whether a rotated file's name says so. Rotating it again puts more after the ending."""
    return any(ending in name.rpartition(SUFFIX)[2] for ending in _COMPRESSED)


def is_profile(content: io.BufferedIOBase) -> bool:
    """Before 5.2.1, ARC kept binary Perl profiles as `infosys.perflog-DATE.gz`."""
    return cast(io.BufferedReader, content).peek(4).startswith(b"NYTP")


def plain_name(name: str) -> str:
    """The name that a file had before it was compressed."""
    return name.rpartition(".")[0] if name.endswith(_COMPRESSED) else name


def record_names(listing: Set[str], known: Set[str] = frozenset()) -> list[str]:
    """Those of a folder's names that hold records and are not yet `known`, live ones first.

    A compressed file is left out while its plain twin exists, because it is still being written.
    """
    names = (name for name in listing - known if is_live(name) or is_rotated(name))
    whole = (
        name for name in names if not name.endswith(_COMPRESSED) or plain_name(name) not in listing
    )
    return sorted(whole, key=lambda name: (not is_live(name), name))


def local_files(
    directory: Path, on_error: Callable[[OSError], object], known: Set[str] = frozenset()
) -> Iterator[tuple[Path, BinaryIO]]:
    """Open each file in turn, once, even if it is rotated meanwhile. The last is closed for you.

    Files whose names are `known` are passed over.
    """
    seen = set()
    # Files only move from the directory to the spool, so this order cannot miss one.
    for folder in (directory, *(directory / name for name in SPOOL_FOLDERS)):
        for path, file in _opened(folder, on_error, known):
            status = os.fstat(file.fileno())
            # The first bytes tell a file that moved from a new one that was given its inode.
            identity = (status.st_dev, status.st_ino, os.pread(file.fileno(), _IDENTITY_SIZE, 0))
            if identity not in seen:
                seen.add(identity)
                yield path, file


def _opened(
    folder: Path, on_error: Callable[[OSError], object], known: Set[str]
) -> Iterator[tuple[Path, BinaryIO]]:
    tried: set[str] = set()
    moved = True
    while moved:
        moved = False
        try:
            names = record_names(set(os.listdir(folder)), known)
        except FileNotFoundError:
            return
        except OSError as error:
            on_error(error)
            return
        for name in [name for name in names if plain_name(name) not in tried]:
            try:
                descriptor = open_regular(folder / name)
            except FileNotFoundError:
                moved = True
                continue
            except OSError as error:
                on_error(error)
            else:
                with open(descriptor, "rb") as file:
                    yield folder / name, file
            tried.add(plain_name(name))
