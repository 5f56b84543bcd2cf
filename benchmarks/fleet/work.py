"""What readers ask of a store that holds a fleet."""

from __future__ import annotations

import statistics

from benchmarks.fleet.files import DAY, Period, host_name
from benchmarks.fleet.stores import Fleet, History, MeasuredStore
from benchmarks.harness import delivered

#: Each page's path and parameters, and a text that it has only if it found records.
PAGES = {
    "fleet": ("/", {}, host_name(0)),
    "host": ("/host", {"name": host_name(0)}, "SCAN-JOBS"),
    "metric": ("/metric", {"name": "transfertime"}, host_name(0)),
}


def page_cpu(
    store: MeasuredStore, name: str, history: History, days: int, rounds: int = 3
) -> float:
    """The median CPU seconds. Each round asks for another period, so that no cache can answer."""
    path, params, text = PAGES[name]
    costs = []
    for hours_earlier in range(rounds):
        cpu, page = store.get(path, **params, **history.period(days, hours_earlier))
        delivered(f"the {name} page", text in page, True)
        costs.append(cpu)
    return statistics.median(costs)


def job_id(fleet: Fleet, history: History, day: int) -> str:
    """One of the first host's jobs, from so many days before the fleet's last hours."""
    start = history.end - 3600 * fleet.hours - day * DAY
    return Period(0, start, fleet.period, fleet.rate).job_ids[0]
