"""`perfstore findings --nagios`: the output, exit status and time limit of a Nagios plug-in."""

from __future__ import annotations

import math
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, NoReturn

import click

from perflog.internal.cli.program import printable
from perflog.internal.errors import PerflogError, UsageError, describe
from perfstore.findings import Finding, incidents, paragraphs

if TYPE_CHECKING:
    from perfstore.client._judged import Judged

_STATES = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
_CRITICAL_RATIO = 10
#: Among other hosts, one that has been silent for this long is taken to be retired.
_RETIRED = timedelta(days=14)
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
        cause = describe(error) if isinstance(error, OSError) else str(error)
        _end("UNKNOWN", error.format_message() if isinstance(error, click.UsageError) else cause)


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


def report(rows: Judged, warnings: Sequence[Warning], zone: tzinfo, end: datetime) -> NoReturn:
    """Only findings that still last decide the state, so that the check recovers with the host."""
    from perfstore.client import IncompleteWarning

    lasting = [finding for finding in map(Finding.from_row, rows) if finding.lasting]
    retired = _retired(lasting, rows.judged, end)
    lasting = [finding for finding in lasting if finding.host not in retired]
    judged, found = rows.judged - len(retired), incidents(lasting)
    found.sort(key=lambda incident: not any(map(_is_critical, incident.findings)))
    doubts = [str(warning) for warning in warnings if isinstance(warning, IncompleteWarning)]
    doubts = [*rows.doubts(), *doubts]
    details = [
        line
        for incident in found
        for line in (paragraphs.headline(incident, zone), *paragraphs.details(incident, zone))
    ]
    if found:
        state = "CRITICAL" if any(map(_is_critical, lasting)) else "WARNING"
        summary = details.pop(0) + (f" ({len(found)} incidents)" if len(found) > 1 else "")
    elif doubts:
        state, summary = "UNKNOWN", doubts.pop(0)
    else:
        state, summary = "OK", f"nothing is slow, stopped or failing on {hosts(judged)}"
        summary += f", leaving out {len(retired):,} taken as retired" if retired else ""
    if retired:
        names = ", ".join(sorted(retired))
        doubts.append(f"Silent for over {_RETIRED.days} days, and so taken as retired: {names}")
    figures = {"incidents": len(found), "hosts_judged": judged, "hosts_unjudged": rows.unjudged}
    performance = " ".join(f"{name}={count};;;0" for name, count in figures.items())
    notes = [str(warning) for warning in warnings if not isinstance(warning, IncompleteWarning)]
    _end(state, summary, performance, [*details, *doubts, *notes])


def _retired(lasting: Sequence[Finding], judged: int, end: datetime) -> set[str]:
    """The hosts that have long been silent. If no other is judged, they still decide the state."""
    gone = {each.host for each in lasting if each.kind == "silent" and end - each.onset > _RETIRED}
    return gone if len(gone) < judged else set()


def hosts(count: int) -> str:
    return f"{count:,} host{'s' * (count != 1)}"


def _is_critical(finding: Finding) -> bool:
    return finding.kind not in ("slower", "drift") or (finding.ratio or 0) >= _CRITICAL_RATIO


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
