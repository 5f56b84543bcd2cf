"""`perfstore reindex`."""

from __future__ import annotations

from pathlib import Path

import click

from perflog.internal.cli.program import say
from perfstore.commands._extras import require_store
from perfstore.commands._options import data_option, opensearch_option
from perfstore.commands._progress import progress


@click.command("reindex")
@data_option
@opensearch_option
def command(data: Path, opensearch: str | None) -> None:
    """Build a stopped store's index again from its archive.

    The new index is in OpenSearch with --opensearch, and in DuckDB without, wherever the old one
    was.

    \b
    Example:
      perfstore reindex --data /var/lib/perfstore
    """
    require_store(opensearch=bool(opensearch))
    from perfstore.maintenance import reindex

    with progress("indexing") as advance:
        records = reindex(data, opensearch, advance)
    say(f"indexed {records:,} records")
