"""The store: it opens a data directory, takes uploads, and reads every host."""

from __future__ import annotations

import shutil
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from perflog.internal.errors import UsageError
from perfstore.archive import Archive
from perfstore.archive.archive import Clock, system_clock
from perfstore.archive.directory import SCRATCH
from perfstore.index.engines import open_index
from perfstore.ingest import Retention, Uploads, Writer
from perfstore.query.reader import Reader
from perfstore.query.releases.upgrades import Releases

MIN_MEMORY, DEFAULT_MEMORY = 512 << 20, 1 << 30
_MIN_INDEX_MEMORY = 128 << 20


class Store(Reader):
    def __init__(
        self,
        data: Path,
        opensearch: str | None = None,
        *,
        create: bool = True,
        clock: Clock = system_clock,
        memory: int | None = None,
        is_shared: bool = False,
    ) -> None:
        """`memory` is the budget of the whole process, in bytes.

        With `is_shared` or `opensearch`, other processes may open the store too.
        """
        memory = DEFAULT_MEMORY if memory is None else memory
        if memory < MIN_MEMORY:
            raise UsageError(
                f"the store needs at least {MIN_MEMORY >> 20} MiB of memory, not {memory >> 20}"
            )
        # The index gets half of what is above the minimum. The rest is for answers and uploads.
        for_index = _MIN_INDEX_MEMORY + (memory - MIN_MEMORY) // 2
        self.data, is_shared = data, is_shared or bool(opensearch)
        #: The directory for what users have decided, which nothing can build again.
        self.decisions = data / "archive"
        with ExitStack() as stack:
            self.archive = archive = Archive(data, create=create, clock=clock)
            stack.callback(archive.close)
            archive.claim_index(shared=is_shared)
            self.index = open_index(
                data,
                opensearch,
                archive.identity,
                replace_damaged=True,
                memory=for_index,
                is_shared=is_shared,
            )
            stack.callback(self.index.close)
            self.writer = Writer(archive, self.index, data)
            stack.callback(self.writer.close)
            # In a shared store, a recent directory may belong to another process.
            _remove_scratch(data, older_than=86400 if is_shared else 0)
            self._resources = stack.pop_all()
        super().__init__(archive, self.writer, data)
        # A large upload needs up to 200 MB while it is decoded. Small ones do not wait for a turn.
        self.uploads = Uploads(archive, self.writer, data, 2 if memory >= DEFAULT_MEMORY else 1)
        self.accept, self.catch_up = self.uploads.accept, self.writer.catch_up
        #: Cancels every query and all background work, so that `close` is quick.
        self.interrupt = self.writer.interrupt
        self.releases = Releases(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.interrupt()
        self._resources.close()

    def start(self, keep_days: float | None = None, keep_rollup_days: float | None = None) -> None:
        """Catch up in the background, and remove what was received over `keep_days` ago."""
        if keep_days is not None:
            retention = Retention(self.archive, self.writer, keep_days, keep_rollup_days)
            retention.expire_records()
            thread = threading.Thread(target=retention.run, name="retention", daemon=True)
            thread.start()
            self._resources.callback(thread.join)
        self.writer.start()


def _remove_scratch(data: Path, older_than: float) -> None:
    """Remove the working directories of a process that was killed."""
    for path in data.iterdir():
        with suppress(OSError):
            if (
                SCRATCH.fullmatch(path.name)
                and max(0, time.time() - path.stat().st_mtime) >= older_than
            ):
                shutil.rmtree(path)
