from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

import click

from perflog.internal.cli.options import format_option, since_option, timezone_option, where_option
from perflog.internal.cli.output import print_lines, record_lines
from perflog.internal.cli.program import config_option, configuration, say, warn
from perflog.internal.query.filter import matcher, parse_filter
from perflog.internal.reading.follow import Follower
from perflog.internal.records.record import Record
from perflog.internal.times import find_zone

_POLL_SECONDS = 0.1


@click.command("watch")
@where_option
@since_option
@timezone_option
@format_option
@config_option
def command(
    where: str | None,
    since: datetime | None,
    timezone: str | None,
    format: str,
    config_path: Path | None,
) -> None:
    """Print this host's records as they are written, until interrupted.

    This follows the local files across rotation, and needs no store. With --since, it starts with
    the records that are there already.

    \b
    Example:
      perflog watch --since 10m --where 'value > 1s'
    """
    config = configuration(config_path)
    matches = matcher(parse_filter(where) if where else None, since)
    zone = find_zone(timezone or config.timezone)
    follower = Follower(config.directory, zone, since=since, on_error=warn)
    with closing(follower), suppress(KeyboardInterrupt):
        off = "" if config.enabled else ", though reporting is switched off"
        say(f"Watching {config.directory}{off}. Ctrl-C ends it.")
        records = filter(matches, _records(follower))
        print_lines(record_lines(records, format, live=True), live=True)


def _records(follower: Follower) -> Iterator[Record]:
    while True:
        for news in follower.poll():
            for item in news.items:
                if isinstance(item, Record):
                    yield item
                else:
                    warn(f"{news.name}: skipped: {item.cause}: {item.text}")
        if not follower.behind:
            time.sleep(_POLL_SECONDS)
