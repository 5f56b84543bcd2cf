"""Accepting an upload: it is decoded, committed to the archive, and handed to the writer."""

from __future__ import annotations

import io
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from perflog.internal.protocol import MAX_SEGMENT
from perflog.internal.times import find_zone
from perfstore.archive import Archive, Body, Origin, Receipt, Segment, Upload
from perfstore.archive.body import is_small
from perfstore.decoding import decode
from perfstore.ingest.reconciling import reading_of
from perfstore.ingest.writer import Writer

_CHUNK = 2**20


class Uploads:
    """Any thread may call any method. `large` is how many large uploads are decoded at once."""

    def __init__(self, archive: Archive, writer: Writer, data: Path, large: int) -> None:
        self.archive, self._writer, self.data = archive, writer, data
        self._large_uploads = threading.Semaphore(large)
        #: Is called after each commit in this process, before the upload waits for anything.
        self.on_commit: Callable[[], None] = lambda: None

    def scratch(self) -> BinaryIO:
        """A file with no name, on the data's disk: /tmp is often memory."""
        return tempfile.TemporaryFile(dir=self.data)

    def accept(
        self,
        origin: Origin,
        source: BinaryIO,
        offset: int | None,
        check_size: Callable[[int], None] = lambda _: None,
    ) -> Receipt:
        """Store the plain, gzip or zstd bytes of a seekable `source`, unless they are stored.

        `offset` is where they lie in their file; `None` means a whole file. Raises `Conflict`,
        `TooLarge`, `Unreadable`, `UsageError` or `OSError`, and has then stored nothing.
        `check_size` gets the uncompressed size of new bytes, and may raise to refuse them.
        """
        find_zone(origin.timezone)
        with nullcontext() if is_small(source) else self._large_uploads:
            body = Body(source)
            while not isinstance(last := self.archive.admit(origin, body, offset), Receipt):
                check_size(body.size)
                if receipt := self._commit(origin, body, offset, last.state if last else None):
                    return receipt
        self._writer.note_repeat(
            self.archive.last_of(origin, body.sha256 if offset is None else None)
        )
        return last

    def _commit(
        self, origin: Origin, body: Body, offset: int | None, state: dict[str, Any] | None
    ) -> Receipt | None:
        """Return `None` if another upload to the same file was committed first."""
        segments: list[Segment] = []
        lengths: list[int] = []
        start = offset or 0
        staged = self.scratch() if body.size > MAX_SEGMENT else io.BytesIO()
        with staged, ExitStack() as latest:
            for piece in body.pieces():
                # Memory has room for one batch, so an upload of several is decoded again later.
                latest.close()
                decoded = decode(io.BytesIO(piece), reading_of(origin, state), self.data)
                batch = latest.enter_context(decoded)
                segment = Segment(
                    **vars(origin),
                    received=self.archive.clock(),
                    offset=start,
                    end=start + len(piece),
                    sha256=body.digest(piece),
                    records=batch.records,
                    rejected=batch.rejected,
                    first=batch.first,
                    last=batch.last,
                    version=batch.version,
                    state_before=state,
                    state_after=batch.state,
                )
                segments.append(segment)
                lengths.append(staged.write(body.compressed(piece)))
                start, state = segment.end, batch.state
            staged.seek(0)
            upload = self.archive.commit(
                Upload(tuple(segments), body.sha256, whole=offset is None),
                tuple(lengths),
                iter(partial(staged.read, _CHUNK), b""),
            )
            if upload is None:
                return None
            del piece
            if len(segments) > 1:
                latest.close()
            self._writer.add(upload.segments, batch if len(segments) == 1 else None, self.on_commit)
        return upload.file_end.receipt(duplicate=False)
