"""An index for one piece of work, such as sorting or summarising derived records."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from perfstore.database import Connection
from perfstore.decoding.staging import MAX_MEMORY, staging_schema
from perfstore.index.embedded import SCHEMA, DuckDBIndex


@contextmanager
def temporary_index(scratch: Path | None) -> Iterator[DuckDBIndex]:
    """It shares the staging database's memory, and spills to the directory `scratch`."""
    with staging_schema(scratch) as (database, schema):
        yield _StagedIndex(database, schema)


class _StagedIndex(DuckDBIndex):
    def __init__(self, staging: Connection, schema: str) -> None:
        self._staging, self._schema = staging, schema
        super().__init__(Path(schema), MAX_MEMORY // 2)
        with self._cursor() as cursor:
            cursor.execute(SCHEMA)

    @contextmanager
    def _cursor(self) -> Iterator[Connection]:
        with self._translating_errors(), self._staging.cursor() as cursor:
            yield cursor.execute(f"USE {self._schema}")
