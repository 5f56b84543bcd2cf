"""One metric across hosts, and what changes of ARC's version did to it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median

from perflog.internal.query.summary import Row
from perfstore.query.releases.effects import Effect
from perfstore.query.releases.upgrades import DEFAULT_LENGTH, ReleaseComparison
from perfstore.query.scope import Scope

NOT_COMPARED = ReleaseComparison([], {})


def lately(period: Scope) -> Scope:
    """The period in which upgrades are looked for, so that zooming in does not hide them."""
    return replace(period, since=min(period.since, period.until - DEFAULT_LENGTH))


def against_the_median(hosts: Sequence[Row]) -> list[Row]:
    """The highest first, each with the `ratio` of its p50 to that of the median host."""
    usual = median(row["p50"] for row in hosts) if hosts else 0
    rows = []
    for row in sorted(hosts, key=lambda row: -row["p50"]):
        ratio = row["p50"] / usual if usual > 0 else math.inf
        rows.append({**row, "ratio": ratio if math.isfinite(ratio) else None})
    return rows


def side_by_side(
    metric: str, by_host_and_version: Iterable[Row], effects: Sequence[Effect]
) -> list[Row]:
    """A row for each version (with no `host`), then for each host under each of its versions."""
    by_unit = defaultdict(list)
    for row in by_host_and_version:
        figures = {name: row[name] for name in ("unit", "count", "p50", "p95")}
        names = {"metric": metric, "version": row["version"], "host": row["host"], "hosts": 1}
        by_unit[row["unit"]].append({**names, **figures})
    rows: list[Row] = []
    for unit, hosts in by_unit.items():
        rows += _version_rows(hosts, effects if unit == "s" else ())
        rows += ({**row, "changes": []} for row in against_the_median(hosts))
    return rows


def _version_rows(hosts: list[Row], effects: Sequence[Effect]) -> Iterator[Row]:
    """A version has no `ratio`, since its hosts differ in far more. Its `changes` speak for it."""
    by_version = defaultdict(list)
    for row in hosts:
        by_version[row["version"]].append(row)
    for version, rows in sorted(by_version.items(), key=lambda item: item[0] or ""):
        yield {
            **rows[0],
            "host": None,
            "hosts": len(rows),
            "count": sum(row["count"] for row in rows),
            **{name: median(row[name] for row in rows) for name in ("p50", "p95")},
            "ratio": None,
            "changes": [effect.as_row() for effect in effects if effect.new == version],
        }
