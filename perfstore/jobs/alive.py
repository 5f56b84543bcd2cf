"""Finding every job that was alive at some time in a period.

A job that has ended has a `jobturnaround`, which says all that a list needs. One that has not is
known only by its signs. There are many of those, so the work is to read few:

1. The period's ends are read, and after it those of the jobs that began in time.
2. Each host's latest sample says how far back the signs of its unfinished jobs can lie.
3. The arrivals and submissions since then are read, of the jobs that have no end after them. The
   other changes are read only as far back as the host has jobs in those states, which is minutes
   on a sound host.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import repeat
from operator import attrgetter

import numpy as np

from perflog.internal.query.algebra import is_
from perflog.internal.query.filter import And, Comparison, Filter, Or
from perflog.internal.records.units import Quantity
from perfstore.decoding.rows import from_micros, pack, to_micros
from perfstore.findings.arrays import Floats
from perfstore.index import Selection
from perfstore.index.columns import Columns, texts
from perfstore.jobs.samples import (
    MAX_LOOKBACK,
    MAX_SECONDS,
    UNFINISHED,
    JobsSample,
    latest_samples,
    reached_by,
)
from perfstore.jobs.signs import CHANGES, LANDMARKS, Signs, Standing, standing
from perfstore.jobs.table import JobTable
from perfstore.query.jobs import job_keys, last_of_each, read
from perfstore.query.reader import Reader
from perfstore.query.scope import Scope

_BRIEF_STATES = tuple(state for state in UNFINISHED if state != "INLRMS")


@dataclass(frozen=True)
class Alive:
    jobs: JobTable
    #: How far each host's records reach, for the hosts that have some in the period or later.
    reached: dict[str, datetime]
    samples: dict[str, JobsSample]
    #: If there were more jobs than one read keeps, the time before which they are left out.
    cut: datetime | None


def alive(
    store: Reader, hosts: Collection[str] | None, since: datetime, until: datetime | None
) -> Alive:
    """The jobs of these hosts, each as it stands now. An `until` of `None` is now."""
    reached = reached_by(store, hosts, since)
    samples = latest_samples(store, reached)
    # A job that a sample names may have ended between that sample and the period.
    first = min([since, *(sample.reach(()) for sample in samples.values())])
    ending = _with_later_ends(store, Selection(None, first, until, hosts))
    ends, is_cut = read(store, ending, "jobturnaround")
    cut = from_micros(int(ends.time[0])) if is_cut else None
    ends = _valid(ends)
    keys = job_keys(ends)

    signs = Signs(store, dict(zip(keys, ends.time.tolist(), strict=True)))
    first = min([since, *(sample.reach(UNFINISHED) for sample in samples.values())])
    period = Selection(None, first, until, hosts)
    _read_signs(signs, period, ending, reached, samples, set(ends.host))

    jobs = _table(store, ends, keys, _standings(signs, reached, samples))
    is_in = jobs.is_unfinished | (jobs.records.time >= to_micros(since))
    if until:
        is_in &= jobs.numbers["start"] < to_micros(until)
    return Alive(jobs.take(is_in), reached, samples, cut if cut and cut > since else None)


def longest(period: Scope, host: str, most: int) -> JobTable:
    """A host's longest jobs, at a cost that does not grow with their number.

    They are the longest that ended in the period, and the oldest that its latest sample names.
    """
    store, until = period.store, to_micros(period.until)
    own = period.on([host]).where(is_("metric", "jobturnaround"), is_("unit", "s"))
    ends = _valid(Columns.of(sorted(own.slowest(most), key=attrgetter("time"))))
    keys = job_keys(ends)
    signs = Signs(store, dict(zip(keys, ends.time.tolist(), strict=True)))
    reached = reached_by(store, [host], period.since)
    samples = latest_samples(store, reached)
    signs.add_named(samples.values())
    if reached:
        signs.look_up_the_oldest(Selection(None, reached[host], None, [host]))
    jobs = _table(store, ends, keys, _standings(signs, reached, samples))
    return jobs.take(jobs.numbers["start"] < until)


def _valid(ends: Columns) -> Columns:
    return ends.take((ends.param("jobid") != "") & (np.abs(ends.value) <= MAX_SECONDS))


def _standings(
    signs: Signs, reached: Mapping[str, datetime], samples: Mapping[str, JobsSample]
) -> dict[str, Standing]:
    micros = {host: to_micros(time) for host, time in reached.items()}
    return {
        key: standing(own, micros.get(host, 0), samples.get(host))
        for key, own in signs.of_job.items()
        for host in [key.partition(" ")[0]]
    }


def _with_later_ends(store: Reader, period: Selection) -> Selection:
    """The period, and after it the ends of the jobs that are long enough to have begun in it.

    The roll-ups' maxima show the last day that has such an end, so a period far back costs no more.
    """
    until, day = period.until, timedelta(days=1)
    if until is None:
        return period
    later = Selection(is_("metric", "jobturnaround"), until, None, period.hosts)
    days = [
        time
        for curve in store.curves(later, (), day)
        for time in curve.time[curve.time - curve.max < until.timestamp()].tolist()
        if time - until.timestamp() < MAX_SECONDS
    ]
    last = max(until, from_micros(max(days, default=0) * 10**6) + day)
    # A filter cannot subtract, so each band of time gets the least value that can reach back.
    bands: list[Filter] = [Comparison("time", False, "<", until + timedelta(minutes=15))]
    least = timedelta(minutes=15)
    while until + least < last:
        long_enough = Comparison("value", False, ">=", Quantity(least.total_seconds(), None))
        bands.append(And((Comparison("time", False, "<", until + 2 * least), long_enough)))
        least *= 2
    return replace(period, where=Or(tuple(bands)), until=last)


def _read_signs(
    signs: Signs,
    period: Selection,
    ending: Selection,
    reached: Collection[str],
    samples: Mapping[str, JobsSample],
    with_ends: set[str],
) -> None:
    # Without a sample that names jobs, or without ends, only the changes tell where a job stands.
    sampled = {
        host: sample
        for host, sample in samples.items()
        if sample.named is not None and host in with_ends
    }
    others = with_ends.union(reached) - sampled.keys()
    reaches = [sample.reach(_BRIEF_STATES) for sample in sampled.values()]

    def read_span(span: Selection, ends: Selection | None, *, only_known: bool) -> None:
        assert span.since
        signs.read(span, LANDMARKS, ends, only_known=only_known)
        recent = min([*reaches, *signs.earliest_unsubmitted(sampled)], default=span.since)
        for hosts, since in ((sampled.keys(), max(recent, span.since)), (others, span.since)):
            own = replace(span, since=since, hosts=hosts)
            signs.read(own, CHANGES, ends, only_known=only_known)

    read_span(period, ending, only_known=False)
    signs.add_named(samples.values())
    signs.look_up_the_oldest(period)
    # The jobs that had begun by the end of the period may have moved on since.
    until = period.until
    if until and any(min(own).entered < to_micros(until) for own in signs.of_job.values()):
        read_span(replace(period, since=until, until=until + MAX_LOOKBACK), None, only_known=True)


def _table(
    store: Reader, ends: Columns, keys: list[str], standings: dict[str, Standing]
) -> JobTable:
    """Each job once: as its signs say, or else by its latest end."""
    starts = ends.time - np.maximum(ends.value, 0) * 1e6
    latest = last_of_each(keys)
    has_signs = np.fromiter(map(standings.__contains__, keys), bool)
    for position in latest[has_signs[latest]].tolist():
        key, start = keys[position], float(starts[position])
        resumed = standings.pop(key)
        # One that has ended again keeps its last recorded end until the next is recorded.
        if not np.isnan(resumed.instate):
            kept = pack({name: ends.param(name)[position] for name in ("lrms", "queue", "vo")})
            seconds = resumed.seconds + (resumed.start - start) / 1e6
            standings[key] = resumed._replace(
                packed=kept + resumed.packed, start=start, seconds=seconds
            )
    latest = latest[~np.fromiter(map(standings.__contains__, keys), bool)[latest]]
    ended = ends.take(latest)

    packed, entered, *more = zip(*standings.values(), strict=True) if standings else [()] * 6
    own = (starts[latest], ended.time, ended.value, np.full(len(ended), np.nan))
    numbers: dict[str, Floats] = {
        name: np.concatenate((column, np.array(rest, np.float64)))
        for name, column, rest in zip(Standing._fields[2:], own, more, strict=True)
    }
    first_ends = dict(zip(reversed(keys), ends.time[::-1].tolist(), strict=True))
    in_order = [*job_keys(ended), *standings]
    numbers["first_end"] = np.fromiter(map(first_ends.get, in_order, repeat(np.nan)), np.float64)
    hosts = texts(key.partition(" ")[0] for key in standings)
    others = Columns(np.array(entered, np.int64), np.zeros(len(hosts)), hosts, hosts, texts(packed))
    return JobTable(store, Columns.joined([ended, others]), numbers)
