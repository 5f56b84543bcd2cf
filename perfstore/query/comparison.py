"""One metric across ARC versions and hosts."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise
from operator import itemgetter
from statistics import median

from perflog.internal.query.algebra import during, is_
from perflog.internal.query.filter import Comparison, Filter, Not, Or
from perflog.internal.query.summary import Row
from perflog.internal.records.record import parse_time
from perfstore.query.scope import Scope

_VERSIONED = Comparison("version", False, "~", "*")
_FIGURES = ("count", "p50", "p95")
_STEPS = 200
#: How many versions are kept for each host and unit. Those with the most records win.
_MAX_VERSIONS = 8


def compare(period: Scope, metric: str, where: Filter | None = None) -> list[Row]:
    """One metric side by side, from exact percentiles."""
    return side_by_side(metric, _host_rows(period, period.where(is_("metric", metric), where)))


def side_by_side(metric: str, by_host_and_version: Iterable[Row]) -> list[Row]:
    """A row for each version (with no `host`), and then for each host under each of its versions.

    A version's percentiles are the medians of its hosts', so that no busy host speaks for it.
    `ratio` is a row's p50 over that of the median host.
    """
    by_unit = defaultdict(list)
    for row in by_host_and_version:
        by_unit[row["unit"]].append(row)
    rows = []
    for unit, hosts in by_unit.items():
        usual = median(row["p50"] for row in hosts)
        for group in (list(_version_rows(hosts)), hosts):
            for row in sorted(group, key=lambda row: -row["p50"]):
                ratio = row["p50"] / usual if usual > 0 else math.inf
                rows.append(
                    {
                        "metric": metric,
                        "version": row["version"],
                        "host": row["host"],
                        "hosts": row.get("hosts", 1),
                        "unit": unit,
                        **{name: row[name] for name in _FIGURES},
                        "ratio": ratio if math.isfinite(ratio) else None,
                    }
                )
    return rows


def _host_rows(period: Scope, records: Scope) -> Iterator[Row]:
    """A-REX's own lines name no version, so they get the one that `systemdata` saw at the time."""
    rows = _busiest_versions(records.summary("host", "version"))
    upgrades = _upgrades(period) if any(row["version"] is None for row in rows) else {}
    for row in rows:
        versions = upgrades.get(row["host"], []) if row["version"] is None else []
        if len(versions) < 2:
            yield {**row, "version": versions[0][1]} if versions else row
            continue
        unversioned = records.where(
            is_("host", row["host"]), is_("unit", row["unit"]), Not(_VERSIONED)
        )
        starts = [period.since, *(start for start, _ in versions[1:]), period.until]
        spans = defaultdict(list)
        for (since, until), (_, version) in zip(pairwise(starts), versions, strict=True):
            spans[version].append(during(since, until))
        for version in list(spans)[-_MAX_VERSIONS:]:
            parts = unversioned.where(Or(tuple(spans[version]))).summary("host")
            yield from ({**part, "version": version} for part in parts)


def _busiest_versions(rows: Iterable[Row]) -> list[Row]:
    kept: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        own = kept[row["host"], row["unit"]]
        own.append(row)
        if len(own) > _MAX_VERSIONS:
            own.remove(min(own, key=itemgetter("count")))
    return [row for own in kept.values() for row in own]


def _upgrades(period: Scope) -> dict[str, list[tuple[datetime, str]]]:
    """Each change of a host's version, with the start of the step in which it was seen."""
    sightings = period.where(is_("metric", "arcversion"), _VERSIONED)
    seen: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in sightings.summary("host", "version", step=period.step(_STEPS)):
        # At most two versions are kept for a step: the one before a change, and the one after.
        seen[row["host"], row["time"]][1:] = [row["version"]]
    upgrades: dict[str, list[tuple[datetime, str]]] = defaultdict(list)
    for (host, time), versions in sorted(seen.items()):
        own = upgrades[host]
        if new := [version for version in versions if not own or version != own[-1][1]]:
            own.append((max(parse_time(time), period.since), new[0]))
    return upgrades


def _version_rows(hosts: list[Row]) -> Iterator[Row]:
    by_version = defaultdict(list)
    for row in hosts:
        by_version[row["version"]].append(row)
    for version, rows in by_version.items():
        yield {
            "version": version,
            "host": None,
            "hosts": len({row["host"] for row in rows}),
            "count": sum(row["count"] for row in rows),
            **{name: median(row[name] for row in rows) for name in ("p50", "p95")},
        }
