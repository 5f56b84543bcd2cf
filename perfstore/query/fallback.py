"""The roll-ups' answers, worked out from raw records: for what they do not keep, or not yet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import numpy as np

from perflog.internal.errors import UsageError
from perflog.internal.query.algebra import FAILED, NOTHING, given
from perflog.internal.query.filter import And, Comparison, Filter, Or, resolve_name
from perflog.internal.query.summary import Row, in_order
from perfstore.index import Selection
from perfstore.rollups import versions
from perfstore.rollups.answer import MAX_ROWS, TOO_LARGE
from perfstore.rollups.cells import SLOT_SECONDS
from perfstore.rollups.question import END, Aggregation, Curve, time_of

#: `Store.summary`.
Summary = Callable[[Selection, Sequence[str], timedelta | None], Generator[Row, None, None]]


def rows(
    summary: Summary, question: Aggregation, timelines: Mapping[str, versions.Timeline]
) -> list[Row]:
    """`timelines` has every host, if the question names the version."""
    selection, by, step = question.selection, question.by, question.step
    if not question.has_fine_step:
        low, high = question.slots
        since, until = selection.since and time_of(low), selection.until and time_of(high)
        selection = replace(selection, since=since, until=until)
    if not question.names_version:
        return _with_failures(summary, selection, by, step)
    parts = {
        version: And((Or(tuple(spans)), where))
        for version, spans in _spans(question, timelines).items()
        if (where := given(question.where, version=version)) != NOTHING
    }
    others = [name for name in by if resolve_name(name) != ("version", False)]
    if len(others) == len(by):
        return _with_failures(
            summary, replace(selection, where=Or(tuple(parts.values()))), by, step
        )
    found: list[Row] = [
        dict.fromkeys(by, version) | row
        for version, where in parts.items()
        for row in _with_failures(summary, replace(selection, where=where), others, step)
    ]
    return sorted(found, key=lambda row: in_order(_keys(row, by)))


def curves(found: Iterable[Row], by: Sequence[str]) -> list[Curve]:
    groups: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in found:
        groups[tuple(row[name] for name in (*by, "unit"))].append(row)
    return [
        Curve._make(
            (
                dict(zip(by, labels)),
                labels[-1],
                np.array([_seconds(row) for row in own], np.int64),
                *(np.array([row[name] for row in own], np.int64) for name in Curve._fields[3:5]),
                *(np.array([row[name] for row in own], np.float64) for name in Curve._fields[5:]),
            )
        )
        for labels, own in sorted(groups.items(), key=lambda group: in_order(group[0]))
    ]


def timelines(summary: Summary, hosts: Collection[str] | None) -> dict[str, versions.Timeline]:
    """Each host's versions."""
    sightings: dict[str, list[tuple[int, str]]] = {
        str(row["host"]): [] for row in summary(Selection(hosts=hosts), ["host"], None)
    }
    has_version = Selection(Comparison("version", False, "~", "*"), hosts=hosts)
    for row in summary(has_version, ["host", "version"], timedelta(seconds=SLOT_SECONDS)):
        if len(version := str(row["version"])) <= versions.MAX_LENGTH:
            seen = sightings.setdefault(str(row["host"]), [])
            seen.append((_seconds(row) // SLOT_SECONDS, version))
    return {host: versions.timeline(sorted(seen)) for host, seen in sightings.items()}


def _with_failures(
    summary: Summary, selection: Selection, by: Sequence[str], step: timedelta | None
) -> list[Row]:
    with closing(summary(selection, by, step)) as all_rows:
        found = list(islice(all_rows, MAX_ROWS + 1))
    if len(found) > MAX_ROWS:
        raise UsageError(TOO_LARGE)
    if not found:
        return []
    where = And((selection.where, FAILED)) if selection.where else FAILED
    failures = summary(replace(selection, where=where), by, step)
    failed = {_keys(row, by): row["count"] for row in failures}
    return [row | {"failed": failed.get(_keys(row, by), 0)} for row in found]


def _spans(
    question: Aggregation, timelines: Mapping[str, versions.Timeline]
) -> dict[str | None, list[Filter]]:
    """For each version, a filter for each stretch of time in which a host ran it."""
    spans: dict[str | None, list[Filter]] = defaultdict(list)
    for host, changes in timelines.items():
        for version, low, high in versions.spans(changes, 0, END):
            terms = [Comparison("host", False, "=", host)]
            if low:
                terms.append(Comparison("time", False, ">=", time_of(low)))
            if high < END:
                terms.append(Comparison("time", False, "<", time_of(high)))
            if given(question.where, host=host) != NOTHING:
                spans[version].append(And(tuple(terms)))
    return spans


def _keys(row: Row, by: Sequence[str]) -> tuple[object, ...]:
    return (*(row[name] for name in by), row.get("time"), row["unit"])


def _seconds(row: Row) -> int:
    return int(datetime.fromisoformat(str(row["time"])).timestamp()) if "time" in row else 0
