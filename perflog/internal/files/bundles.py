"""The list of members at the end of a bundle: many small spool files that are kept as one."""

from __future__ import annotations

import json
import os
import struct
from typing import BinaryIO, NamedTuple

FORMAT = 1
#: No other spool file has a dot before its ending.
PREFIX = "bundle."


class Member(NamedTuple):
    name: str
    size: int
    modified: float


def read_members(file: BinaryIO) -> list[Member]:
    """The members of an open bundle, in the order of their lines. Raises `ValueError`."""
    try:
        file.seek(-4, os.SEEK_END)
        (length,) = struct.unpack("<I", file.read(4))
        file.seek(-4 - length, os.SEEK_END)
        listing = json.loads(file.read(length))
        if listing["format"] != FORMAT:
            raise ValueError(listing["format"])
        return [Member(str(n), int(s), float(m)) for n, s, m in listing["members"]]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ValueError("its list of members cannot be read") from error
