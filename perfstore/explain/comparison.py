"""One metric across ARC versions and hosts."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from statistics import median

from perflog._filter import Comparison, Filter, Not
from perflog._record import parse_time
from perflog._summary import Row
from perfstore.explain.scope import Scope, is_

_VERSIONED = Comparison("version", False, "~", "*")
_FIGURES = ("count", "p50", "p95")
_STEPS = 200


def compare(period: Scope, metric: str, where: Filter | None = None) -> list[Row]:
    """A row for each version (with no `host`), and then for each host under each of its versions.

    A version's percentiles are the medians of its hosts', so that no busy host speaks for it.
    `ratio` is a row's p50 over that of the median host.
    """
    by_unit = defaultdict(list)
    for row in _host_rows(period, period.where(is_("metric", metric), where)):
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
    rows = records.summary("host", "version")
    upgrades = _upgrades(period) if any(row["version"] is None for row in rows) else {}
    for row in rows:
        versions = upgrades.get(row["host"], []) if row["version"] is None else []
        if len(versions) < 2:
            yield {**row, "version": versions[0][1]} if versions else row
            continue
        unversioned = records.where(is_("host", row["host"]), is_("unit", row["unit"]))
        ends = [*(start for start, _ in versions[1:]), period.until]
        for since, until, (_, version) in zip([period.since, *ends], ends, versions, strict=False):
            span = replace(unversioned.where(Not(_VERSIONED)), since=since, until=until)
            yield from ({**part, "version": version} for part in span.summary("host"))


def _upgrades(period: Scope) -> dict[str, list[tuple[datetime, str]]]:
    """Each host's versions, in order of the step in which each was first seen."""
    sightings = period.where(is_("metric", "arcversion"), _VERSIONED)
    first: dict[tuple[str, str], datetime] = {}
    for row in sightings.summary("host", "version", step=period.step(_STEPS)):
        key, time = (row["host"], row["version"]), max(parse_time(row["time"]), period.since)
        first[key] = min(time, first.get(key, time))
    upgrades = defaultdict(list)
    for (host, version), time in sorted(first.items(), key=lambda item: item[1]):
        upgrades[host].append((time, version))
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
