"""The answer of `perfstore jobs`: the jobs that a question selects, and what it should be told."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from perflog.internal.query.algebra import conjuncts
from perflog.internal.query.filter import Comparison, Filter, Or
from perflog.internal.query.summary import Row
from perflog.internal.times import moment
from perflog.internal.words import duration, in_short, plural
from perfstore.jobs import fields, slips
from perfstore.jobs.alive import Alive, alive
from perfstore.jobs.fields import Order
from perfstore.jobs.table import JobTable
from perfstore.query.jobs import MAX_RECORDS
from perfstore.query.reader import Reader

#: With more hosts than this, one sentence speaks for all of them.
_MAX_NAMED_HOSTS = 3


@dataclass(frozen=True)
class JobListing:
    #: The jobs that the filter selects, and all those that it chose from.
    jobs: JobTable
    found: Alive
    where: Filter | None
    until: datetime | None
    zone: tzinfo

    @classmethod
    def of(
        cls,
        store: Reader,
        since: datetime,
        until: datetime | None,
        host: str | None = None,
        where: Filter | None = None,
        zone: tzinfo = UTC,
    ) -> JobListing:
        """An `until` of `None` is now. `zone` is that of the filter's times, and of the notes'."""
        where = where and fields.of_jobs(where, zone)
        hosts = [host.lower().removesuffix(".")] if host else _hosts_in(where)
        found = alive(store, hosts, since, until)
        return cls(found.jobs.where(where), found, where, until, zone)

    @property
    def unfinished(self) -> JobTable:
        return self.jobs.take(self.jobs.is_unfinished)

    def slips(self) -> list[str]:
        """What the filter may have been meant to say."""
        if self.where is None:
            return []
        hosts = set(self.jobs.store.known_hosts())
        return slips.in_filter(self.where, self.found.jobs, hosts, is_empty=not self.jobs)

    def gaps(self) -> list[str]:
        """What the answer lacks."""
        if not self.found.cut:
            return []
        return [
            f"the period has more than {MAX_RECORDS:,} jobs, so those that ended before "
            f"{moment(self.found.cut, self.zone)} are left out: choose a host or a shorter period"
        ]

    def coverage(self, *, only_lacking: bool = False) -> Iterator[str]:
        """How fresh and how complete the unfinished jobs are, before any filter."""
        jobs, samples = self.found.jobs, self.found.samples
        known = dict.fromkeys(samples, 0)
        for host in jobs.text("host")[jobs.is_unfinished].tolist():
            known[host] = known.get(host, 0) + 1
        groups = [[host] for host in sorted(samples)]
        for hosts in groups if len(groups) <= _MAX_NAMED_HOSTS else [list(samples)]:
            counts = {host: sum(samples[host].counts.values()) for host in hosts}
            lacking = sum(max(0, counts[host] - known[host]) for host in hosts)
            oldest = min(hosts, key=lambda host: samples[host].time)
            time = samples[oldest].time
            # Jobs that arrived after the period are counted by the sample, and rightly not listed.
            is_past = self.until is not None and self.until < time
            if only_lacking and (is_past or not lacking):
                continue
            age = duration(max(timedelta(0), datetime.now(UTC) - time))
            when = f"{moment(time, self.zone)}, {age} ago"
            counted = plural(sum(counts.values()), "unfinished job")
            if len(hosts) == 1:
                said = f"{oldest} had {counted} when it was last sampled, at {when}"
            else:
                said = f"{len(hosts):,} hosts had {counted} when last sampled, {oldest} at {when}"
            if is_past:
                yield f"{said}; only those that had arrived by the period's end are listed"
            else:
                listed = sum(known[host] for host in hosts)
                yield f"{said}; {listed:,} {'is' if listed == 1 else 'are'} known by id"
        if only_lacking:
            return
        if unsampled := sorted(self.found.reached.keys() - samples.keys()):
            yield (
                f"no recent sample has the jobs of {in_short(unsampled)}, so only those that "
                "changed their state in the period are known"
            )
        if not self.found.reached:
            yield "no record is as recent as the period, so no unfinished job can be known"


def answer(
    listing: JobListing,
    *,
    unfinished: bool = False,
    by: Sequence[str] = (),
    sort: Sequence[Order] = (),
    limit: int | None = None,
) -> tuple[list[Row], list[str]]:
    """The rows, and the sentences that say what they lack. Counts have no limit by default."""
    jobs = listing.unfinished if unfinished else listing.jobs
    if by:
        groups = jobs.counts(by, sort)
        rows, whole = groups[:limit], plural(len(groups), "group")
        is_cut = len(rows) < len(groups)
    else:
        orders = sort or ([Order("instate", True)] if unfinished else [])
        rows = list(jobs.sorted(orders, slice(limit or fields.DEFAULT_LIMIT)).rows(fields.FIELDS))
        whole, is_cut = plural(len(jobs), "job"), len(rows) < len(jobs)
    cut = [f"only the first {len(rows):,} of {whole} are listed: raise the limit"] * is_cut
    return rows, [*cut, *listing.gaps(), *listing.coverage(only_lacking=not unfinished)]


def _hosts_in(where: Filter | None) -> list[str] | None:
    """The hosts that a filter requires by name, so that no other host's jobs need be read."""
    for term in conjuncts(where) if where else ():
        choices = term.terms if isinstance(term, Or) else (term,)
        names = [
            each.operand
            for each in choices
            if isinstance(each, Comparison) and (each.name, each.operator) == ("host", "=")
            if isinstance(each.operand, str)
        ]
        if len(names) == len(choices):
            return names
    return None
