"""The usual fleet, and what readers ask of a store that holds one."""

from __future__ import annotations

import statistics

from benchmarks.fleet.files import DAY, Period, host_name
from benchmarks.fleet.stores import Fleet, History, MeasuredStore, scaled
from benchmarks.harness import delivered

WEEK = Fleet(scaled(100), days=7, rate=0.5, hours=8)

#: Each page's path and parameters, and a text that it has only if it found records.
PAGES = {
    "fleet": ("/", {}, host_name(0)),
    "host": ("/host", {"name": host_name(0)}, "SCAN-JOBS"),
    "metric": ("/metric", {"name": "transfertime"}, "p50 by host"),
}


def page_cpu(store: MeasuredStore, name: str, history: History, days: int) -> float:
    """The median CPU seconds of three requests, each for an hour less than the last."""
    periods = (history.period(days - hours / 24) for hours in range(3))
    return statistics.median(one_page_cpu(store, name, period) for period in periods)


def one_page_cpu(store: MeasuredStore, name: str, period: dict[str, str]) -> float:
    path, params, text = PAGES[name]
    cpu, page = store.get(path, **params, **period)
    delivered(f"the {name} page", text in page, True)
    return cpu


def job_id(fleet: Fleet, history: History, day: int) -> str:
    """One of the first host's jobs, from so many days before the fleet's last hours."""
    start = history.end - 3600 * fleet.hours - day * DAY
    return Period(0, start, fleet.period, fleet.rate).job_ids[0]
