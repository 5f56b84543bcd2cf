"""`perfstore findings --nagios`: the output, exit status and time limit of a Nagios plug-in."""

from __future__ import annotations

import math
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any, NoReturn

import click

from perflog.internal.cli.program import printable
from perflog.internal.errors import PerflogError, UsageError, describe
from perflog.internal.words import plural
from perfstore.client import IncompleteWarning
from perfstore.client._judged import Judged
from perfstore.findings import Finding, Incident, incidents, paragraphs

_STATES = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
#: NRPE cuts a longer answer, and version 2 does so at a quarter of this.
_MAX_OUTPUT = 4000
_MAX_LINE = 500


class _TimedOut(BaseException):
    """No library takes this for a failure of its own, as it would a `TimeoutError`."""


class PluginCommand(click.Command):
    """With --nagios, any failure is UNKNOWN on standard output. Status 2 would mean critical."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _failing_as_unknown("--nagios" in args):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _failing_as_unknown(ctx.params["nagios"]):
            return super().invoke(ctx)


@contextmanager
def _failing_as_unknown(is_plugin: bool) -> Iterator[None]:
    try:
        yield
    except click.exceptions.Exit:
        raise
    except Exception as error:
        if not is_plugin:
            raise
        cause = error.format_message() if isinstance(error, click.UsageError) else describe(error)
        _end("UNKNOWN", cause)


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise _TimedOut

    if seconds is None:
        yield
        return
    if math.isnan(seconds):
        raise UsageError("--timeout must be a number of seconds")
    earlier = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except _TimedOut:
        raise PerflogError(f"no answer in {seconds:g} s; --timeout allows more") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def report(
    rows: Judged, warnings: Sequence[Warning], zone: tzinfo, end: datetime | None
) -> NoReturn:
    """The state goes by the critical findings and warnings that last, and are not muted.

    `end` is that of a past period, whose state goes by what lasted then.
    """
    findings = [Finding.from_row(row) for row in rows]
    lasting = [
        each for each in findings if not each.ended or (end and each.onset < end < each.ended)
    ]
    alerting = [each for each in lasting if replace(each, ended=None).alerts]
    ids = {finding.incident for finding in alerting} - {None}
    found = incidents(each for each in lasting if each in alerting or each.incident in ids)
    quiet = incidents(each for each in lasting if each not in alerting and each.incident not in ids)
    doubts = [str(warning) for warning in warnings if isinstance(warning, IncompleteWarning)]
    doubts = [*rows.doubts(), *doubts]
    details = [
        line
        for incident in found
        for line in (_headline(incident, zone), *paragraphs.details(incident, zone))
    ]
    if found:
        state = "CRITICAL" if any(each.severity == "critical" for each in alerting) else "WARNING"
        summary = details.pop(0) + (f" ({len(found)} incidents)" if len(found) > 1 else "")
    elif doubts:
        state, summary = "UNKNOWN", doubts.pop(0)
    else:
        state, summary = "OK", f"nothing needs attention on {plural(rows.judged, 'host')}"
        # A mute may hide a dead service, and most screens show only the first line.
        if muted := [each for each in quiet if each.head.muted]:
            summary += f"; {paragraphs.standing(muted[0], zone)}: {_headline(muted[0], zone)}"
            summary += f" ({len(quiet)} muted or minor)" if len(quiet) > 1 else ""
        elif quiet:
            summary += f"; {len(quiet)} minor"
    figures = {
        "incidents": len(found),
        "hosts_judged": rows.judged,
        "hosts_unjudged": rows.unjudged,
    }
    performance = " ".join(f"{name}={count};;;0" for name, count in figures.items())
    notes = [f"{paragraphs.standing(each, zone)}: {_headline(each, zone)}" for each in quiet]
    notes += [str(warning) for warning in warnings if not isinstance(warning, IncompleteWarning)]
    _end(state, summary, performance, [*details, *doubts, *notes])


def _headline(incident: Incident, zone: tzinfo) -> str:
    id = incident.head.incident
    return paragraphs.headline(incident, zone) + (f" [{id}]" if id else "")


def _end(state: str, summary: str, performance: str = "", details: Sequence[str] = ()) -> NoReturn:
    text = f"{state}: {_plain(summary)}" + (f" | {performance}" if performance else "")
    for line in map(_plain, details):
        if len(f"{text}\n{line}".encode()) > _MAX_OUTPUT:
            break
        text += f"\n{line}"
    click.echo(text)
    raise click.exceptions.Exit(_STATES.index(state))


def _plain(line: str) -> str:
    # To Nagios, what follows a bar is performance data.
    return printable(line).replace("|", r"\x7c")[:_MAX_LINE]
