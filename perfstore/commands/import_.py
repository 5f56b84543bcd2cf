"""`perfstore import`."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from pathlib import Path

import click

from perflog.internal.cli.options import timezone_option
from perflog.internal.cli.program import printable, say, warn
from perflog.internal.cli.progress import progress
from perflog.internal.errors import PerflogError, UsageError, describe
from perflog.internal.times import host_zone_name
from perfstore.commands._extras import require_store
from perfstore.commands._options import data_option, opensearch_option


@click.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@data_option
@click.option("--host", required=True, metavar="NAME", help="The host to store the records under.")
@timezone_option
@opensearch_option
def command(
    files: tuple[str, ...], data: Path, host: str, timezone: str | None, opensearch: str | None
) -> None:
    """Load local files into a stopped store, or into a new one.

    A FILE is plain, gzip or zstd, and - is standard input. It is known by its content: importing
    it again, even renamed or compressed, adds only the lines that it has gained.

    \b
    Example:
      perfstore import --data ./store --host ce1.example.org /var/log/arc/perfdata/*.perflog*
    """
    require_store(opensearch=bool(opensearch))
    from perflog.internal.net.certificates import host_name
    from perfstore.archive import Unreadable
    from perfstore.ingest.files import import_file
    from perfstore.store import Store

    name = host_name(host)
    if name is None:
        raise UsageError(f"--host: {host!r} is not a host name, such as ce1.example.org")
    zone, failures = timezone or host_zone_name(), 0
    with Store(data, opensearch) as store:
        for file in files:
            try:
                opened = nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb")  # noqa: SIM115
                with opened as source, progress(f"importing {printable(file)}") as advance:
                    imported = import_file(store.uploads, source, file, name, zone, advance)
            except Unreadable as error:
                warn(f"{file}: {error}")
                failures += 1
                continue
            except OSError as error:
                if error.filename != file:
                    raise
                warn(describe(error))
                failures += 1
                continue
            say(f"{file}: {imported.records:,} new records")
            if imported.rejected:
                remedy = "`perfstore hosts --rejected` lists the lines"
                warn(f"{file}: {imported.rejected:,} rejected; {remedy}")
            if imported.left_last_line:
                warn(f"{file}: the last line is unfinished, and is left for the next import")
        with progress("indexing") as advance:
            store.catch_up(advance)
    if failures:
        raise PerflogError(f"{failures} of {len(files)} files could not be read")
