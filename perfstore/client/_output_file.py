"""The file that an export goes to."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from perflog.internal.errors import UsageError


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that becomes `path` if the block ends well. A pipe or device is written to."""
    if path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise UsageError(f"{path.parent} is not a directory")
    # `durable.replacing` will not do here, since the mode of a user's file follows the umask.
    partial = path.with_name(f".{os.urandom(4).hex()}.partial")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
