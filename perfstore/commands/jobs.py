"""`perfstore jobs`."""

from __future__ import annotations

import warnings
from datetime import tzinfo
from typing import Any

import click

from perflog.internal.cli.options import format_option, since_option, timezone_option, until_option
from perflog.internal.cli.output import print_lines, row_lines
from perflog.internal.cli.program import say
from perflog.internal.errors import UsageError
from perflog.internal.query.filter import And, parse_filter
from perflog.internal.query.printer import filter_text
from perflog.internal.query.summary import Row
from perflog.internal.records.record import parse_time
from perflog.internal.records.units import readable
from perflog.internal.times import find_zone, moment
from perfstore.client._warnings import HintWarning
from perfstore.commands._options import Source, source_options
from perfstore.jobs import fields

#: A table has those of these for which some job has a value. JSON and CSV have every field.
_COLUMNS = (
    *("host", "jobid", "localid", "queue", "state", "instate", "batchstate", "waiting"),
    *("reason", "exitcode", "node", "failedstorage", "end", "seconds"),
)


@click.command("jobs")
@source_options
@click.option("--host", metavar="NAME", help="Only this host's jobs.")
@click.option(
    "--where",
    metavar="FILTER",
    multiple=True,
    help="Only jobs that match, such as 'state = failed and seconds > 2h'.",
)
@since_option
@until_option
@timezone_option
@click.option("--unfinished", is_flag=True, help="Only jobs that have not ended, the oldest first.")
@click.option("--by", metavar="FIELD,...", multiple=True, help="Count the jobs by these fields.")
@click.option(
    "--sort",
    metavar="FIELD,...",
    multiple=True,
    help="Sort by these fields. -seconds puts the longest first. Default: the latest first.",
)
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(min=1),
    help=f"At most so many rows. Default: {fields.DEFAULT_LIMIT:,} jobs, or every group.",
)
@format_option
def command(
    source: Source,
    where: tuple[str, ...],
    timezone: str | None,
    by: tuple[str, ...],
    sort: tuple[str, ...],
    format: str,
    **asked: Any,
) -> None:
    """List or count the jobs that were alive in a period, by default the last day.

    A job's fields are host, jobid, localid, lrms, queue, vo, state, batchstate, waiting,
    finishstate, reason, cause, exitcode, node, storage, failedstorage, start, end, seconds and
    instate.

    \b
    Example:
      perfstore jobs --local --where 'state = failed and node = wn1.example.org'
      perfstore jobs --local --since 1h --by reason,exitcode
      perfstore jobs --url https://store.example.org:8443 --unfinished
    """
    zone = find_zone(timezone)
    groups = fields.parse_by(",".join(by))
    orders = fields.parse_sort(",".join(sort), groups)
    text = _filter(where, zone)
    # Only the store can tell these slips, since it knows which nodes and queues there are.
    warnings.simplefilter("always", HintWarning)
    with source.reader() as reader:
        rows = reader.jobs(text, by=groups, sort=sort, **asked)
    if format == "table" and not groups:
        rows = _for_people(rows, [order.name for order in orders], zone)
    elif format == "csv" and not groups:
        rows = [row | {name: " ".join(row[name]) or None for name in fields.LISTS} for row in rows]
    if not print_lines(row_lines(rows, format)):
        say("no jobs match" if text else f"no {'unfinished ' * asked['unfinished']}job is known")
        for reason in source.why_empty.values():
            say(reason)


def _filter(texts: tuple[str, ...], zone: tzinfo) -> str | None:
    """All the filters as one, with its times read here, in the asker's zone."""
    terms = []
    for text in filter(str.strip, texts):
        try:
            if text.isidentifier():  # What the shell leaves of --where seconds > 1h.
                raise UsageError(f"{text[:40]} is compared with nothing: put the filter in quotes")
            terms.append(fields.of_jobs(parse_filter(text), zone))
        except UsageError as error:
            raise UsageError(f"--where: {error}") from None
    return filter_text(And(tuple(terms))) if terms else None


def _for_people(rows: list[Row], sorted_by: list[str], zone: tzinfo) -> list[Row]:
    def cell(name: str, value: object) -> object:
        if isinstance(value, list):
            return " ".join(value) or None
        if isinstance(value, (int, float)):
            return readable(value, "s")
        return moment(parse_time(str(value)), zone) if value and name in fields.TIMES else value

    wanted = dict.fromkeys((*_COLUMNS, *sorted_by))
    columns = [name for name in wanted if any(row[name] not in (None, []) for row in rows)]
    return [{name: cell(name, row[name]) for name in columns} for row in rows]
