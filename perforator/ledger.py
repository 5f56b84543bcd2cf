"""How much of each spool file the store has confirmed. It is a cache: the store knows too.

The file has a line for each change, so that a publish costs one small append however large the
spool is. Each line ends in its CRC, because a damaged offset could make us skip data.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress

from perflog.internal.errors import newer_format
from perflog.internal.files.directory import open_regular
from perflog.internal.files.durable import sync_directory, write_durably
from perforator.spool import Spool, SpoolFile

FORMAT = 1

_HEADER = "perforator-ledger"


class Ledger:
    def __init__(self, spool: Spool) -> None:
        self._path = spool.path / "ledger"
        self._entries: dict[str, tuple[int, bool]] = {}
        self._lines = 0
        self._can_append = False
        with suppress(OSError), open(open_regular(self._path), "rb") as file:
            self._load(file)

    def end(self, file: SpoolFile) -> int:
        """The number of the file's uncompressed bytes that are published."""
        return self._entries.get(file.name, (0, False))[0]

    def is_published(self, file: SpoolFile) -> bool:
        end, whole = self._entries.get(file.name, (0, False))
        return whole if file.compressed else end == file.status.st_size

    def note(self, name: str, end: int, *, whole: bool = False) -> None:
        """Record a new end. `whole` marks a compressed file as published to its last byte."""
        self._entries[name] = end, whole
        # A full disk must not stop the publishing that will let us free it.
        with suppress(OSError):
            if self._can_append:
                self._can_append = False
                with open(open_regular(self._path, os.O_WRONLY | os.O_APPEND), "ab") as file:
                    file.write(_line(name, end, whole))
                self._lines += 1
                self._can_append = True
            else:
                self._rewrite()

    def keep_only(self, files: Iterable[SpoolFile]) -> None:
        """Forget the files that have left the spool, and drop outdated lines."""
        names = {file.name for file in files}
        self._entries = {name: entry for name, entry in self._entries.items() if name in names}
        if self._lines != len(self._entries):
            with suppress(OSError):
                self._rewrite()

    def forget(self) -> None:
        """Have every file offered again. This works on a full disk too."""
        self._path.unlink(missing_ok=True)
        sync_directory(self._path.parent)
        self._entries, self._lines, self._can_append = {}, 0, False

    def _rewrite(self) -> None:
        lines = [_line(name, *entry) for name, entry in self._entries.items()]
        write_durably(self._path, b"".join([_line(_HEADER, FORMAT, False), *lines]))
        self._lines, self._can_append = len(lines), True

    def _load(self, lines: Iterable[bytes]) -> None:
        intact = True
        for line in lines:
            body, _, checksum = line.rpartition(b" ")
            if checksum != b"%08x\n" % zlib.crc32(body) or body.count(b" ") < 2:
                intact = False
                continue
            name, number, state = body.decode().split(" ", 2)
            if name != _HEADER:
                self._entries[name] = int(number), state == "whole"
                self._lines += 1
            elif int(number) == FORMAT:
                self._can_append = True
            else:
                raise newer_format(self._path, number)
        self._can_append &= intact


def _line(name: str, number: int, whole: bool) -> bytes:
    body = f"{name} {number} {'whole' if whole else '-'}".encode()
    return b"%s %08x\n" % (body, zlib.crc32(body))
