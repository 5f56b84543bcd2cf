"""One metric across ARC versions and hosts."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

from perflog.internal.query.summary import Row

_FIGURES = ("count", "p50", "p95")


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
