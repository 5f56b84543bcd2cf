"""`GET /metrics/store`: findings, uploads and main timings, for Prometheus.

Hosts choose their metrics' names, so each host gets a bounded number of series with short labels.
"""

from __future__ import annotations

import asyncio
import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from aiohttp import web

from perflog.internal.cli.program import printable
from perflog.internal.errors import TryLaterError
from perflog.internal.query.algebra import is_
from perflog.internal.query.filter import And, Not
from perflog.internal.query.summary import Row
from perflog.internal.records.metrics import find_metric, names_of
from perflog.internal.records.record import parse_time
from perfstore.archive.space import Space
from perfstore.findings import Finding, Incident
from perfstore.http import access, lanes
from perfstore.http.errors import Refusal
from perfstore.http.keys import NOTIFIER, SPACE
from perfstore.http.prometheus import CONTENT_TYPE, Point, family, scrape_time
from perfstore.index import Selection
from perfstore.query.scope import TIMINGS
from perfstore.questions.view import View

MAX_FINDINGS = MAX_TIMINGS = 20
_MAX_LABEL, _MAX_SENTENCE = 80, 600
_RECENT = timedelta(hours=1)


def add_routes(app: web.Application) -> None:
    app.router.add_get("/metrics/store", _scrape)


async def _scrape(request: web.Request) -> web.Response:
    view, text, is_complete = access.view(request), "", False
    if view.names is None:
        text = "".join(_disk(request.app[SPACE]))
        if notifier := request.app.get(NOTIFIER):
            meaning = (
                "For how long messages to the receiver have failed. 0 if the last got through."
            )
            failing: list[Point] = [({"receiver": k}, v) for k, v in notifier.failures().items()]
            text += family("perflog_receiver_failing_seconds", meaning, failing)
    # Prometheus throws away a late answer whole, so it gets what is known by then.
    with suppress(TimeoutError, TryLaterError, Refusal):
        async with asyncio.timeout(scrape_time(request)):
            for part in (_uploads, _findings, _timings):
                text += await lanes.run(request, partial(_written, part, view))
            is_complete = True
    meaning = "Whether this scrape has everything: 0 if the store was too slow or busy."
    text += family("perflog_scrape_complete", meaning, [({}, int(is_complete))])
    return web.Response(body=text.encode(), headers={"Content-Type": CONTENT_TYPE})


def _written(part: Callable[[View], Iterator[str]], view: View) -> str:
    return "".join(part(view))


def _disk(space: Space) -> Iterator[str]:
    size, free, reserve = space.disk()
    yield family("perflog_disk_size_bytes", "The size of the store's fullest disk.", [({}, size)])
    yield family("perflog_disk_free_bytes", "What is free on that disk.", [({}, free)])
    yield family(
        "perflog_disk_reserve_bytes", "Free space that no upload may take.", [({}, reserve)]
    )
    meaning = "1 while the host's uploads are refused for lack of disk space."
    yield family(
        "perflog_uploads_held_back", meaning, _by_host(dict.fromkeys(space.held_back(), 1))
    )


def _uploads(view: View) -> Iterator[str]:
    hosts, condition = view.hosts(), view.condition()
    for field, meaning in (
        ("last_upload", "When the host last uploaded."),
        ("last_record", "The time of the host's newest record."),
    ):
        times = {row["host"]: parse_time(row[field]).timestamp() for row in hosts if row[field]}
        yield family(f"perflog_{field}_timestamp_seconds", meaning, _by_host(times))
    meaning = "Records that answers lack, because their segments are damaged."
    yield family("perflog_left_out_records", meaning, _by_host(condition.left_out))
    meaning = "1 if a part of the archive is missing, so that any host's answers may lack records."
    yield family("perflog_archive_partial", meaning, [({}, int(condition.is_archive_partial))])
    meaning = "Records that pages and findings lack, because the host has too many series."
    yield family("perflog_over_series_limit_records", meaning, _by_host(condition.crowded))


def _findings(view: View) -> Iterator[str]:
    verdicts = view.report(Selection()).verdicts
    judged = {verdict.host: int(verdict.reason is None) for verdict in verdicts}
    yield family(
        "perflog_host_judged", "0 if the host has too little data to be judged.", _by_host(judged)
    )
    lasting = ([each for each in verdict.incidents if not each.ended] for verdict in verdicts)
    incidents = [_incident(each) for own in lasting for each in own[:MAX_FINDINGS]]
    meaning = "1 while the incident alerts, and 0 if it is muted or a notice."
    yield family("perflog_incident", meaning, incidents)
    # Of findings that differ only in their parameters, the first is the worst.
    worst: dict[tuple[object, ...], Finding] = {}
    for verdict in verdicts:
        for finding in [each for each in verdict.findings if each.alerts][:MAX_FINDINGS]:
            worst.setdefault(tuple(_labels(finding).values()), finding)
    found = [(_labels(finding), finding) for finding in worst.values()]
    yield family(
        "perflog_finding", "1 while the finding alerts.", [(labels, 1) for labels, _ in found]
    )
    ratios = [(labels, each.ratio) for labels, each in found if each.ratio is not None]
    yield family("perflog_finding_ratio", "How many times the usual level it is.", ratios)
    onsets = [(labels, each.onset.timestamp()) for labels, each in found]
    yield family("perflog_finding_onset_timestamp_seconds", "When the finding began.", onsets)
    details = [(labels | _details(each), 1) for labels, each in found]
    yield family("perflog_finding_info", "What holds the finding, and its likeliest lead.", details)


def _incident(incident: Incident) -> Point:
    head = incident.head
    texts = {"summary": head.summary or "", "advice": head.advice or ""}
    labels = {
        "host": incident.host,
        "incident": head.incident or "",
        "severity": incident.severity,
        "diagnosis": head.diagnosis or "",
        **{name: printable(text)[:_MAX_SENTENCE] for name, text in texts.items()},
    }
    return labels, int(any(finding.alerts for finding in incident.findings))


def _labels(finding: Finding) -> dict[str, str]:
    names = {"system": finding.system or "", "metric": finding.metric or ""}
    return {"host": finding.host, "kind": finding.kind, **_short(names)}


def _details(finding: Finding) -> dict[str, str]:
    params = " ".join(f"{name}={value}" for name, value in finding.params.items())
    leads = [" ".join((lead.metric, *lead.params.values())) for lead in finding.moved_with]
    return _short({"params": params, "lead": leads[0] if leads else ""})


def _timings(view: View) -> Iterator[str]:
    now = datetime.now(UTC)
    # A job's stages are too unlike each other to share one median.
    recent = Selection(And((TIMINGS, Not(is_("metric", *names_of("stage"))))), now - _RECENT, now)
    hosts: dict[str, list[Row]] = defaultdict(list)
    for row in view.rollup(recent, ("host", "system", "metric")):
        hosts[row["host"]].append(row)
    main = [
        ({"host": host, **_short({name: row[name] for name in ("system", "metric")})}, row)
        for host, rows in hosts.items()
        for row in heapq.nlargest(MAX_TIMINGS, rows, key=_importance)
    ]
    levels: list[Point] = [
        (labels | {"statistic": statistic}, row[statistic])
        for labels, row in main
        for statistic in ("p50", "p95")
        if row[statistic] is not None
    ]
    yield family("perflog_timing_seconds", "A timing over the last hour.", levels)
    counts: list[Point] = [(labels, row["count"]) for labels, row in main]
    yield family(
        "perflog_timing_records", "How many records that timing has in the last hour.", counts
    )


def _importance(row: Row) -> tuple[bool, int]:
    return find_metric(row["metric"]) is not None, row["count"]


def _short(labels: Mapping[str, str]) -> dict[str, str]:
    """Labels end up in mail and chat messages, so control characters are spelt out."""
    return {name: printable(text)[:_MAX_LABEL] for name, text in labels.items()}


def _by_host(values: Mapping[str, float]) -> list[Point]:
    return [({"host": host}, value) for host, value in values.items()]
