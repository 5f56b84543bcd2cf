"""How often the comparison of releases is wrong, and what its page and a metric's page cost.

`RELEASES_SEEDS=FIRST:END` picks other simulated fleets. It was tuned on seeds under 100. The pages
are made in this process, on the smallest stores that show how their cost grows.
"""

from __future__ import annotations

import io
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Result, budgeted, delivered, interleave
from benchmarks.releases.fleets import SETTINGS, score
from perfstore.archive import Origin
from perfstore.dashboard import metric, releases
from perfstore.dashboard.question import Question
from perfstore.dashboard.rendering import render
from perfstore.incidents.service import Incidents
from perfstore.query.releases.upgrades import Releases
from perfstore.questions.view import View
from perfstore.simulator import Release, simulate
from perfstore.simulator.stream import Stream
from perfstore.store import Store

#: What is counted, among what, and the largest share in per cent that meets the target.
MEASURES = {
    "Changes of 20 % that are missed": ("missed", "changed", 10),
    "Unchanged timings that are reported": ("reported", "unchanged", 5),
    "Intervals that miss the true ratio": ("outside", "intervals", 5),
}
_METRIC = {"name": "SCAN-JOBS"}
_PAGES = {"metric": metric.page, "releases": releases.page}

#: Gives the CPU seconds of a page, from its template's name and its parameters.
Cost = Callable[..., float]


def run(scratch: Path) -> Iterator[Result]:
    yield from scores()
    yield from by_hosts(scratch)
    yield from by_period(scratch)
    yield from by_page(scratch)


def scores() -> Iterator[Result]:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in range(*map(int, os.environ.get("RELEASES_SEEDS", "2000:2100").split(":"))):
        tallies[SETTINGS[seed % len(SETTINGS)]] += score(seed)
    whole = sum(tallies.values(), Counter())
    for work, (wrong, among, most) in MEASURES.items():
        share = 100 * whole[wrong] / whole[among]
        yield budgeted(f"{work}, of {whole[among]:,} on ten hosts", share, most, "%")
        for setting, tally in tallies.items():
            share = 100 * tally[wrong] / tally[among]
            yield Result(f"The same, with {setting} at the upgrade", "the budget", share, most, "%")


def by_hosts(scratch: Path) -> Iterator[Result]:
    costs = []
    for hosts in (100, 1000):
        with _pages(scratch, hosts, partial(_one_timing, days=3)) as cost:
            costs.append(_first_and_again(cost, "metric", **_METRIC))
    for when in costs[0]:
        work = f"A metric's page among 1,000 hosts, {when}"
        yield Result(work, "100 hosts", costs[1][when], costs[0][when], "s", 1 / 3)


def by_period(scratch: Path) -> Iterator[Result]:
    with _pages(scratch, 10, partial(_one_timing, days=365)) as cost:
        for name, params in (("metric", _METRIC), ("releases", {})):
            year, week = (_first_and_again(cost, name, **params, since=x) for x in ("365d", "7d"))
            for when in year:
                work = f"The {name} page of 10 hosts for a year, {when}"
                yield Result(work, "a week", year[when], week[when], "s", 1 / 2)


def by_page(scratch: Path) -> Iterator[Result]:
    with _pages(scratch, 10, _whole_host) as cost:
        ours = _first_and_again(cost, "releases")
        theirs = _first_and_again(cost, "metric", **_METRIC)
    for when in ours:
        work = f"The releases page of 10 upgraded hosts, {when}"
        yield Result(work, "a metric's page", ours[when], theirs[when], "s", 1 / 3)


def _first_and_again(cost: Cost, template: str, **params: str) -> dict[str, float]:
    """The store keeps what it has worked out of each upgrade until it stops."""
    cases = {"first after a start": False, "asked again": True}
    return interleave({when: partial(cost, template, x, **params) for when, x in cases.items()}, 3)


@contextmanager
def _pages(scratch: Path, hosts: int, lines: Callable[[str, int], bytes]) -> Iterator[Cost]:
    def cost(template: str, is_cached: bool, **params: str) -> float:
        if not is_cached:
            store.releases = Releases(store)
        question, start = Question(f"/{template}", params), time.process_time()
        question.store = View(store, None, incidents)
        shell = {"has_live": True, "notice": None, "is_local": False, "warnings": ()}
        values = {"focus": None, **_PAGES[template](question)}
        html = render(template, page=template, question=question, status=200, **shell, **values)
        seconds = time.process_time() - start
        delivered(f"the {template} page", "slower: 1." in html, True)
        return seconds

    with Store(scratch / os.urandom(4).hex()) as store, Incidents(store) as incidents:
        for number in range(hosts):
            host = f"ce{number}.example"
            pieces = lines(host, number).splitlines(keepends=True)
            for first in range(0, len(pieces), 50_000):
                body = io.BytesIO(b"".join(pieces[first : first + 50_000]))
                store.accept(Origin(host, (host,), "", "", f"f{first}"), body, None)
        store.catch_up()
        # A running store's fresh cells are mostly merged, but these hosts never send enough.
        store.writer.take(partial(store.writer.rollups._tidy, host) for host in store.revisions())
        incidents.catch_up()
        yield cost


def _one_timing(host: str, number: int, days: int) -> bytes:
    """A record every ten minutes. The host was upgraded a day or two ago, which slowed it."""
    chance, now = np.random.default_rng(number), time.time()
    times = np.arange(now - 86400 * days, now, 600)
    is_new = times > now - 86400 * chance.uniform(1, 2)
    seconds = chance.lognormal(chance.normal(-3, 1), 0.3, len(times)) * np.where(is_new, 1.2, 1)
    return "".join(
        Stream("arex", "SCAN-JOBS", {}, "s", times, seconds, version=version).only(kept).lines(host)
        for version, kept in (("ARC 6", ~is_new), ("ARC 7", is_new))
    ).encode()


def _whole_host(host: str, number: int) -> bytes:
    """Every series of the simulator, with a week on each side of the upgrade."""
    release, end = Release("6", 7 * 24, "scan", 1.2), datetime.now(UTC) - timedelta(minutes=5)
    return simulate("calm", number, host=host, end=end, version="7", release=release).lines()
