"""The syntax of arc.conf, as ARC 5, 6 and 7 write it. Standard library only."""

from __future__ import annotations

import codecs
import errno
import os
import stat
from collections.abc import Iterator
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


def read_arcconf(path: Path) -> ArcConf:
    """Read `path`, and then the `*.conf` files under `PATH.d`, which add to its blocks."""
    conf = ArcConf()
    for file in (path, *_drop_ins(Path(f"{path}.d"))):
        part = parse_arcconf(_read_regular(file), str(file))
        conf.unreadable += part.unreadable
        for name, options in part.blocks.items():
            block = conf.blocks.setdefault(name, {})
            for option, values in options.items():
                block.setdefault(option, []).extend(values)
    return conf


def parse_arcconf(content: bytes, source: str) -> ArcConf:
    """Parse one file. Any bytes will do: what cannot be read is listed in `unreadable`."""
    conf = ArcConf()
    block: dict[str, list[str]] | None = None
    for number, line in meaningful_lines(content):
        cause = None
        if line.startswith(";"):  # A comment to ARC 5's Perl parser.
            continue
        if line.startswith("[") and line.endswith("]"):
            block = _open_block(conf, line[1:-1])
        elif line.startswith("["):
            cause, block = "a block's name must end the line with ']'", None
        elif block is None:
            cause = "not inside a [block]"
        else:
            option, _, value = (part.strip() for part in line.partition("="))
            if len(option.split()) == 1:
                block.setdefault(option, []).append(_unquote(value))
            else:
                cause = "expected 'name = value'"
        if cause:
            conf.unreadable.append(f"{source}:{number}: line skipped: {cause}")
    return conf


def meaningful_lines(content: bytes) -> Iterator[tuple[int, str]]:
    """Number and strip the lines of a file that a person saved, less blanks and `#` comments."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", "replace").encode()
    for number, raw in enumerate(content.splitlines(), 1):
        try:
            line = raw.decode("utf-8-sig").strip()
        except UnicodeDecodeError:
            line = raw.decode("latin-1").strip()
        if line and not line.startswith("#"):
            yield number, line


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


def _drop_ins(directory: Path) -> Iterator[Path]:
    for parent, subdirectories, names in os.walk(directory):
        subdirectories.sort()
        yield from (Path(parent, name) for name in sorted(names) if name.endswith(".conf"))


def _read_regular(path: Path) -> bytes:
    # Loggers read this inside their host program, which a FIFO or a device must not hang.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) and not os.path.samestat(status, os.stat(os.devnull)):
            raise OSError(errno.EINVAL, "Not a regular file", str(path))
        if status.st_size > _MAX_FILE_SIZE:
            raise OSError(errno.EFBIG, "Too large for a configuration file", str(path))
        return file.read()
