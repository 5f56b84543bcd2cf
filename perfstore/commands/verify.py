"""`perfstore verify`."""

from __future__ import annotations

from pathlib import Path

import click

from perflog.internal.cli.program import printable, say
from perflog.internal.cli.progress import progress
from perflog.internal.errors import PerflogError
from perfstore.commands._extras import require_store
from perfstore.commands._options import data_option, opensearch_option


@click.command("verify")
@data_option
@opensearch_option
def command(data: Path, opensearch: str | None) -> None:
    """Check a stopped store's archive against its digests, and its index against the archive.

    The roll-ups are checked against their checksums. Each fault is printed on a line of its own,
    and the exit status is then 1.

    \b
    Example:
      perfstore verify --data /var/lib/perfstore
    """
    require_store(opensearch=bool(opensearch))
    from perfstore.archive.directory import is_snapshot
    from perfstore.maintenance import verify

    remedies: dict[str, None] = {}
    with progress("verifying") as advance:
        for fault in verify(data, opensearch, advance):
            click.echo(printable(fault.description))
            remedies[fault.remedy] = None
    if remedies:
        raise PerflogError(f"{data} has faults; {', then '.join(remedies)}")
    index = "a read-only index is not checked" if is_snapshot(data) else "the index agrees with it"
    say(f"the archive is whole, and {index}")
