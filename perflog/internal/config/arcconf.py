"""The syntax of arc.conf, as ARC 5, 6 and 7 write it. Standard library only."""

from __future__ import annotations

import errno
import os
import re
import stat
from itertools import chain
from pathlib import Path

OWN_BLOCK = "custom:perflog"

_MAX_FILE_SIZE = 16 * 2**20


class ArcConf:
    """Blocks of options, each option with all of its values in order."""

    def __init__(self) -> None:
        self.blocks: dict[str, dict[str, list[str]]] = {}
        #: `FILE:LINE: cause` for each line that was skipped.
        self.unreadable: list[str] = []

    def values(self, option: str, *blocks: str) -> list[str]:
        """Every value of `option`, from the first of `blocks` that gives it one."""
        for block in blocks:
            values = [value for value in self.blocks.get(block, {}).get(option, ()) if value]
            if values:
                return values
        return []

    def value(self, option: str, *blocks: str) -> str | None:
        """As `values`, for an option that has one: the last counts, as it does for A-REX."""
        values = self.values(option, *blocks)
        return values[-1] if values else None


def files_of(path: Path) -> list[Path]:
    """`path` and its drop-ins, in the order in which they are read."""
    return [path, *_drop_ins(Path(f"{path}.d"))]


def read_arcconf(path: Path) -> ArcConf:
    """Read `path`, and then the `*.conf` files under `PATH.d`, which add to its blocks."""
    conf = ArcConf()
    for file in files_of(path):
        part = parse_arcconf(read_regular(file, _MAX_FILE_SIZE), str(file))
        conf.unreadable += part.unreadable
        for name, options in part.blocks.items():
            block = conf.blocks.setdefault(name, {})
            for option, values in options.items():
                block.setdefault(option, []).extend(values)
    return conf


def parse_arcconf(content: bytes, source: str) -> ArcConf:
    """Parse one file. A line that cannot be read is listed in `unreadable`."""
    import json  # A program with no arc.conf need not pay for the import.

    try:  # A byte that is not UTF-8 is kept, so that a path means the same to us as to ARC.
        text = content.decode(json.detect_encoding(content), "surrogateescape")
    except UnicodeDecodeError as error:
        raise OSError(errno.EILSEQ, f"Not {error.encoding}; save it as UTF-8", source) from None
    conf = ArcConf()
    block: dict[str, list[str]] | None = None
    for number, line in enumerate(map(str.strip, re.split("\r\n?|\n", text)), 1):
        cause = None
        if not line or line[0] in "#;":  # ARC 5's Perl parser takes `;` for a comment.
            continue
        if line.startswith("[") and line.endswith("]"):
            block = _open_block(conf, line[1:-1])
        elif line.startswith("["):
            cause, block = "a block's name must end the line with ']'", None
        elif block is None:
            cause = "not inside a [block]"
        else:
            option, _, value = (part.strip() for part in line.partition("="))
            # Messages quote an option's name, so `proxy:http://ann:secret@host` must not be one.
            if re.fullmatch(r"[^\s:@]+", option):
                block.setdefault(option, []).append(_unquote(value))
            else:
                cause = "expected 'name = value'"
        if cause:
            conf.unreadable.append(f"{source}:{number}: line skipped: {cause}")
    return conf


def _open_block(conf: ArcConf, header: str) -> dict[str, list[str]]:
    name = ":".join(part.strip() for part in header.split(":", 1))
    # In ARC's parser a repeated block replaces the earlier one. Ours adds up instead, so that
    # appending one option to the file cannot switch reporting off.
    if name != OWN_BLOCK or name not in conf.blocks:
        conf.blocks[name] = {}
    return conf.blocks[name]


def _unquote(value: str) -> str:
    quoted = len(value) >= 2 and value[0] == value[-1] and value[0] in "\"'"
    return value[1:-1].strip() if quoted else value


def _drop_ins(directory: Path, *above: Path) -> list[Path]:
    """The `*.conf` files of a directory, and then of those under it. Links are followed."""
    for parent in filter(directory.samefile, above):
        raise OSError(errno.ELOOP, "a link leads back to this directory; remove it", str(parent))
    try:
        with os.scandir(directory) as listing:
            entries = sorted((entry.is_dir(), Path(entry)) for entry in listing)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    files = [path for is_dir, path in entries if not is_dir and path.name.endswith(".conf")]
    below = [_drop_ins(path, directory, *above) for is_dir, path in entries if is_dir]
    return [*files, *chain.from_iterable(below)]


def read_regular(path: Path, max_size: int | None = None) -> bytes:
    """A file that an administrator has named. A FIFO or a device must not hang its reader."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) and not os.path.samestat(status, os.stat(os.devnull)):
            raise OSError(errno.EINVAL, "Not a regular file", str(path))
        if max_size and status.st_size > max_size:
            raise OSError(errno.EFBIG, "Too large for a configuration file", str(path))
        return file.read()
