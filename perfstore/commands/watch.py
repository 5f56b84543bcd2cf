"""`perfstore watch`."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime, timezone

import click

from perflog.internal.cli.options import format_option, since_option, timezone_option, where_option
from perflog.internal.cli.output import print_lines, record_lines
from perflog.internal.cli.program import say, warn
from perflog.internal.errors import UsageError
from perflog.internal.records.record import Record
from perflog.internal.times import parse_duration
from perfstore.client._watch import Item, Notice, Sample
from perfstore.commands._options import Source, client_options

# How often a silent watch looks at the clock, to end an interval of --rate on time.
_TICK = 0.1


@click.command("watch")
@where_option
@since_option
@click.option(
    "--metric",
    "metrics",
    metavar="NAME",
    multiple=True,
    help="Also show this host metric of every node, at each interval. May be repeated.",
)
@click.option(
    "--interval",
    metavar="DURATION",
    default="2s",
    show_default=True,
    help="The time between samples, and between rates.",
)
@click.option(
    "--rate",
    is_flag=True,
    help="Instead of the records, show how many arrived each second, by host and metric.",
)
@format_option
@timezone_option
@client_options
def command(
    where: str | None,
    since: datetime | None,
    metrics: tuple[str, ...],
    interval: str,
    rate: bool,
    format: str,
    timezone: str | None,
    source: Source,
) -> None:
    """Print records as the nodes log them, until interrupted.

    Nodes that run `perforator agent` send a matching record at once, and others when they next
    publish. Samples print as records with the subsystem `live`, and rates with the metric `rate`.

    \b
    Example:
      perfstore watch --where 'value > 1s' --since 10m --metric loadavg
    """
    seconds = parse_duration(interval).total_seconds()
    if rate and since:
        raise UsageError("--rate is for the present; for the past, use `perfstore summary --step`")
    with source.reader() as client, suppress(KeyboardInterrupt):
        watch = client.iter_watch(
            metrics=metrics,
            interval=seconds,
            where=where,
            # For rates, leave out the nodes' backlog, which would all count in the first interval.
            since=_now() if rate else since,
            timeout=_TICK if rate else None,
        )
        with closing(watch):
            records = _records(_rates(watch, seconds) if rate else watch)
            print_lines(record_lines(records, format, live=True), live=True)


def _records(batches: Iterable[list[Item]]) -> Iterator[Record]:
    """Records and samples, all as records. Notices and nodes' errors go to standard error."""
    troubles: dict[tuple[str, str], str | None] = {}
    for item in (item for items in batches for item in items):
        if isinstance(item, Record):
            yield item
        elif isinstance(item, Notice):
            say("watching") if item.kind == "caught-up" else warn(item.message)
        else:
            yield from _sampled(item, troubles)


def _sampled(sample: Sample, troubles: dict[tuple[str, str], str | None]) -> Iterator[Record]:
    def report(host: str, trouble: str | None) -> None:
        if trouble and trouble != troubles.get((host, sample.metric)):
            warn(f"{sample.metric} of {host}: {trouble}")
        troubles[host, sample.metric] = trouble

    report("any node", None if sample.nodes else "no agent is connected")
    for host, node in sample.nodes.items():
        report(host, node["error"] or (None if node["status"] == "ok" else node["status"]))
        for instance in node["instances"]:
            measured = sample.metric, instance["params"], instance["value"], str(sample.unit)
            yield Record(sample.time, host, None, "sysinfo", "live", None, *measured)


def _rates(batches: Iterable[list[Item]], seconds: float) -> Iterator[list[Item]]:
    """Put a rate for each interval in place of the records that arrived in it."""
    counts: dict[tuple[str | None, str, str], int] = defaultdict(int)
    start = time.monotonic()
    for items in batches:
        yield [item for item in items if not isinstance(item, Record)]
        for item in items:
            if isinstance(item, Record):
                counts[item.host, item.system, item.metric] += 1
        if (elapsed := time.monotonic() - start) >= seconds:
            now = _now()
            for (host, system, metric), count in sorted(counts.items()):
                params = {"of": metric, "records": str(count), "per": "second"}
                rate = "rate", params, count / elapsed, "count"
                yield [Record(now, host, None, system, "live", None, *rate)]
            # A rate that has fallen to zero is shown once more.
            counts = defaultdict(int, {key: 0 for key, count in counts.items() if count})
            start += elapsed


def _now() -> datetime:
    return datetime.now(timezone.utc)
