"""What retention leaves of a pack: where its files end, so that no host can store them again.

`NUMBER.ends` is JSON in zstd, and takes the place of `NUMBER.pack`.
"""

from __future__ import annotations

import json
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple, Self

from perflog.internal.compression import CORRUPT, zstd
from perflog.internal.files.durable import write_durably
from perfstore.archive.packs import Damaged
from perfstore.archive.upload import FileEnd


class Ends(NamedTuple):
    #: The pack's last sequence number, and when its last segment was received, in microseconds.
    newest: int
    received: int
    files: dict[bytes, FileEnd]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            newest, received, rows = json.loads(zstd.decompress(path.read_bytes()))
        except (*CORRUPT, ValueError) as error:
            raise Damaged(f"{path} is damaged") from error
        return cls(newest, received, {bytes.fromhex(file): FileEnd(*end) for file, *end in rows})

    def write(self, path: Path) -> None:
        rows = [(file.hex(), *astuple(end)) for file, end in self.files.items()]
        text = json.dumps([self.newest, self.received, rows], separators=(",", ":"))
        options: dict[int, int] = {zstd.CompressionParameter.checksum_flag: True}
        write_durably(path, zstd.compress(text.encode(), options=options))
