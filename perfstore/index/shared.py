"""The embedded index for several processes, as the local store needs it.

DuckDB lets one process at a time open a file. So each opens it only while it has work there, which
costs some 20 ms, and the others wait for their turn.
"""

from __future__ import annotations

import os
import pickle
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar

from perflog.internal.compression import zstd
from perflog.internal.errors import TryLaterError
from perflog.internal.files.directory import closing_descriptor
from perflog.internal.files.locks import lock_by
from perflog.internal.query.summary import Row
from perfstore import cancelling
from perfstore.database import Connection
from perfstore.index import Selection, sql
from perfstore.index.embedded import FILE, DuckDBIndex

_Item = TypeVar("_Item")

_MAX_WAIT_SECONDS = 600


@contextmanager
def turn(directory: Path, check: Callable[[], None] = cancelling.check) -> Iterator[None]:
    """Lock a directory against other processes. `check` may raise, to end the wait."""
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    with closing_descriptor(os.open(directory, os.O_RDONLY | os.O_DIRECTORY)) as descriptor:
        while not lock_by(descriptor, time.monotonic() + 0.1, 0.02):
            check()
            if time.monotonic() > deadline:
                raise TryLaterError(f"another perfstore is still at work in {directory}")
        yield


class SharedIndex(DuckDBIndex):
    def __init__(self, directory: Path, memory: int) -> None:
        self._counting, self._users, self._turn = threading.Lock(), 0, ExitStack()
        # The generation has a file of its own, so that a query of the roll-ups needs no turn.
        self._name = directory / "generation"
        super().__init__(directory, memory)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep the file open for all this process's threads, until the last such block ends."""
        with self._counting, self._translating_errors():
            if not self._users:
                self._directory.mkdir(mode=0o700, exist_ok=True)
                self._turn.enter_context(turn(self._directory, self._check))
            self._users += 1
        try:
            yield
        finally:
            with self._counting:
                self._users -= 1
                if not self._users:
                    self._disconnect()
                    self._turn.close()

    def generation(self) -> str:
        with self._translating_errors():
            if not self._is_named():
                with self._cursor():
                    pass
            return self._name.read_text()

    def clear(self) -> None:
        with self.held():
            super().clear()

    def summary(
        self, selection: Selection, by: Sequence[str], step: timedelta | None
    ) -> Generator[Row, None, None]:
        return self._spooled(super().summary(selection, by, step))

    def _rows(self, statement: sql.Statement) -> Generator[tuple[Any, ...], None, None]:
        return self._spooled(super()._rows(statement))

    def _spooled(self, rows: Generator[_Item, None, None]) -> Generator[_Item, None, None]:
        """Fetch all rows before the first is used, so that a pager does not keep the turn."""
        with SpooledTemporaryFile(2**20, dir=str(self._directory)) as file, closing(rows):
            parts = 0
            while some := list(islice(rows, 1000)):
                pickle.dump(zstd.compress(pickle.dumps(some), 1), file)
                parts += 1
            file.seek(0)
            for _ in range(parts):
                yield from pickle.loads(zstd.decompress(pickle.load(file)))

    @contextmanager
    def _cursor(self) -> Iterator[Connection]:
        with self.held(), super()._cursor() as cursor:
            yield cursor

    def _open(self) -> Connection:
        if not self._is_named():
            self._name.write_text(os.urandom(8).hex())
        return super()._open()

    def _check(self) -> None:
        self._stopping.check()
        cancelling.check()

    def _is_named(self) -> bool:
        return self._name.exists() and (self._directory / FILE).exists()
