"""`perfstore reindex`."""

from __future__ import annotations

from pathlib import Path

import click

from perflog.internal.cli.program import say
from perflog.internal.cli.progress import progress
from perfstore.commands._extras import require_store
from perfstore.commands._options import data_option, opensearch_option


@click.command("reindex")
@data_option
@opensearch_option
@click.option(
    "--accept-loss", is_flag=True, help="Stop reporting the packs that are missing or cut short."
)
def command(data: Path, opensearch: str | None, accept_loss: bool) -> None:
    """Build a stopped store's index again from its archive.

    The new index is in OpenSearch with --opensearch, and in DuckDB without, wherever the old one
    was. If part of the archive is missing or damaged, that is named, the rest is indexed, and the
    exit status is 1.

    \b
    Example:
      perfstore reindex --data /var/lib/perfstore
    """
    require_store(opensearch=bool(opensearch))
    from perfstore.maintenance import reindex

    with progress("indexing") as advance:
        records = reindex(data, opensearch, advance, accept_loss=accept_loss)
    say(f"indexed {records:,} records")
