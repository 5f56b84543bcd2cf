"""Choosing an engine. Each is imported only when it is used, since OpenSearch's is an extra."""

from __future__ import annotations

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from perfstore.index import Index, IndexDamagedError

_log = logging.getLogger(__name__)


def open_index(
    data: Path, opensearch: str | None, identity: str, *, replace_damaged: bool = False
) -> Index:
    """The OpenSearch cluster at this URL, or else the data directory's own index."""
    if opensearch:
        from perfstore.index.opensearch import OpenSearchIndex, SearchCluster

        return OpenSearchIndex(SearchCluster.from_url(opensearch), identity)
    from perfstore.index.embedded import DuckDBIndex

    try:
        return DuckDBIndex(data / "index")
    except IndexDamagedError as error:
        if not replace_damaged:
            raise
        _log.warning("building the index again from the archive: %s", error)
    delete_embedded_index(data)
    return DuckDBIndex(data / "index")


def delete_embedded_index(data: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(data / "index")
