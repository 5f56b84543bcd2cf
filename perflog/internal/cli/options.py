"""The options that every query shares, on a compute element and against the store."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from perflog.internal.cli.output import FORMATS
from perflog.internal.cli.program import warn
from perflog.internal.errors import UsageError
from perflog.internal.query.slips import filter_slips, name_slips, period_slips, zone_slips
from perflog.internal.query.summary import DEFAULT_BY, parse_by
from perflog.internal.times import find_zone, parse_step, parse_when


def _parsed_by(parse: Callable[[str], object]) -> Callable[..., Any]:
    def callback(context: click.Context, option: click.Option, text: str | None) -> object:
        try:
            return None if text is None else parse(text)
        except UsageError as error:
            raise UsageError(f"{option.opts[0]}: {error}") from None

    return callback


def _last_parsed_by(parse: Callable[[str], object], remedy: str) -> Callable[..., Any]:
    """For an option that people repeat in the belief that its values add up."""

    def callback(context: click.Context, option: click.Option, texts: tuple[str, ...]) -> object:
        if len(texts) > 1:
            warn(f"only the last {option.opts[0]} counts: {remedy}")
        return _parsed_by(parse)(context, option, texts[-1] if texts else None)

    return callback


def _checked_filter(text: str) -> str | None:
    if not text.strip():
        return None
    if text.isidentifier():  # What the shell leaves of --where value > 1s.
        raise UsageError(f"{text[:40]} is compared with nothing: put the whole filter in quotes")
    warn(*filter_slips(text))
    return text


def _grouping(text: str) -> tuple[str, ...]:
    names = parse_by(text)
    warn(*name_slips(names))
    return names


def _checked_zone(name: str) -> str:
    find_zone(name)
    return name


def _zone(context: click.Context, option: click.Option, name: str | None) -> object:
    if name is None:
        warn(*zone_slips())
    return _parsed_by(_checked_zone)(context, option, name)


def _since(text: str) -> datetime:
    since = parse_when(text, find_zone(_earlier_option("timezone")))
    warn(*period_slips(since, _earlier_option("until")))
    return since


def _until(text: str) -> datetime:
    until = parse_when(text, find_zone(_earlier_option("timezone")))
    warn(*period_slips(_earlier_option("since"), until))
    return until


def _earlier_option(name: str) -> Any:
    return click.get_current_context().params.get(name)


#: Gives `where: str | None`, checked but still text, to be sent to a store.
where_option = click.option(
    "--where",
    metavar="FILTER",
    multiple=True,
    callback=_last_parsed_by(_checked_filter, "join the filters with and"),
    help="Only records that match, such as 'metric ~ SCAN-* and value > 250ms'.",
)

#: Gives `since: datetime | None`.
since_option = click.option(
    "--since",
    metavar="TIME",
    callback=_parsed_by(_since),
    help="Only records from this time on: 2h, yesterday, 09:30, a date or ISO 8601.",
)

#: Gives `until: datetime | None`.
until_option = click.option(
    "--until", metavar="TIME", callback=_parsed_by(_until), help="Only records before this time."
)

#: Gives `timezone: str | None`, a name that `find_zone` takes.
timezone_option = click.option(
    "--timezone",
    metavar="ZONE",
    is_eager=True,  # --since and --until need it, wherever it stands.
    callback=_zone,
    help="The zone of times that name none, such as Europe/Oslo. Default: this host's.",
)

#: Gives `format: str`.
format_option = click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    default="table",
    show_default=True,
    help="A table for people, JSON Lines, or CSV.",
)

#: Gives `by: tuple[str, ...]`.
by_option = click.option(
    "--by",
    metavar="NAME,...",
    multiple=True,
    default=[",".join(DEFAULT_BY)],
    show_default=True,
    callback=_last_parsed_by(_grouping, "join the names with commas"),
    help="The fields or parameters to group by.",
)

#: Gives `step: timedelta | None`.
step_option = click.option(
    "--step",
    metavar="DURATION",
    callback=_parsed_by(parse_step),
    help="Also group by time, in steps such as 5m, 1h or 1d.",
)
