"""Choosing an engine. OpenSearch's is an extra, so it is imported only when it is used."""

from __future__ import annotations

import logging
from contextlib import suppress
from pathlib import Path

from perfstore.database import empty
from perfstore.index import Index, IndexDamagedError
from perfstore.index.embedded import MEMORY, DuckDBIndex
from perfstore.index.shared import SharedIndex

_log = logging.getLogger(__name__)


def open_index(
    data: Path,
    opensearch: str | None,
    identity: str,
    *,
    replace_damaged: bool = False,
    memory: int = MEMORY,
    is_shared: bool = False,
) -> Index:
    """The OpenSearch cluster at this URL, or else the data directory's own index."""
    if opensearch:
        from perfstore.index.opensearch import OpenSearchIndex, SearchCluster

        return OpenSearchIndex(SearchCluster.from_url(opensearch), identity)
    engine = SharedIndex if is_shared else DuckDBIndex
    try:
        return engine(data / "index", memory)
    except IndexDamagedError as error:
        if not replace_damaged:
            raise
        _log.warning("building the index again from the archive: %s", error)
    delete_embedded_index(data)
    return engine(data / "index", memory)


def delete_embedded_index(data: Path) -> None:
    empty(data / "index")
    with suppress(OSError):
        (data / "index").rmdir()
