"""What a question returns, and how its rows become JSON Lines or CSV."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from datetime import datetime
from typing import Any, NamedTuple

from perflog.internal.cli.output import row_lines

Chunks = Generator[bytes, None, None]

CHUNK_BYTES = 2**17


class Answer(NamedTuple):
    rows: Iterable[Any]
    #: The answer has no record from before this, so the loss of an older one needs no warning.
    since: datetime | None = None
    headers: Mapping[str, str] = {}
    #: What the asker should know beside the rows. The client raises each as a `StoreWarning`.
    notes: Sequence[str] = ()
    #: Turns the rows into lines or bytes, in the format that it is given.
    encode: Callable[[Iterable[Any], str], Iterator[str] | Iterator[bytes]] = row_lines
    #: Likely slips in the query, from a question whose filter is not one of records.
    hints: Sequence[str] | None = None

    def chunks(self, format: str) -> Chunks:
        with closing(self.rows) if isinstance(self.rows, Generator) else nullcontext():
            chunk = bytearray()
            for part in self.encode(self.rows, format):
                chunk += part.encode(errors="backslashreplace") if isinstance(part, str) else part
                if len(chunk) >= CHUNK_BYTES:
                    yield bytes(chunk)
                    chunk.clear()
            if chunk:
                yield bytes(chunk)
