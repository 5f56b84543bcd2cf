"""Finding the jobs that an id can mean, each with its own records.

A job belongs to one host. Batch ids repeat from site to site, so records from two hosts are never
joined: the caller is offered the choice.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from operator import attrgetter

from perflog.internal.query.algebra import is_
from perflog.internal.query.filter import Comparison, Filter, Or
from perflog.internal.records.record import Record
from perfstore.index import Selection
from perfstore.jobs.ids import cluster_of, parse_id
from perfstore.query.reader import Reader

#: How many progress records a search keeps, and how many others. The latest are kept.
MAX_RECORDS = 20_000
MAX_JOBS = 50
#: A monitored job's last sample may be taken this long after ARC has finished with it.
_LAST_SAMPLE = timedelta(minutes=15)
_WITH_BOTH_IDS = ("jobturnaround", "jobsubmitted", "unfinishedjob")


@dataclass
class Job:
    host: str
    id: str
    #: The user whose job files these are, for a job that is known only from those.
    uid: str | None = None
    #: In order of time.
    records: list[Record] = field(default_factory=list)

    def named(self, *metrics: str) -> list[Record]:
        return [record for record in self.records if record.metric in metrics]

    @property
    def turnaround(self) -> Record | None:
        return next(reversed(self.named("jobturnaround")), None)

    @property
    def batch_id(self) -> str | None:
        ids = (record.params.get("localid") for record in reversed(self.named(*_WITH_BOTH_IDS)))
        return next(filter(None, ids), None)


@dataclass
class Found:
    #: The latest first.
    jobs: list[Job]
    #: Whether a limit left out older records or jobs.
    is_cut: bool = False


def search(store: Reader, text: str, host: str | None = None, uid: str | None = None) -> Found:
    """The jobs that `text` names. `host` and `uid` choose among them; a `uid` of `-` is ARC's."""
    wanted = parse_id(text)
    hosts = (host.lower().removesuffix("."),) if host else None
    terms = [is_("jobid", *wanted.ids), is_("localid", *wanted.ids)]
    if cluster := cluster_of(wanted.ids[-1]):
        terms.append(_spellings_of(cluster, wanted.ids[-1]))
    records, is_cut = _latest(store, Selection(Or(tuple(terms)), hosts=hosts))
    # A record with both of a job's ids leads to the records under the other one.
    # One more than the limit is followed, which shows whether the limit leaves any out.
    links: dict[tuple[str | None, str | None], set[str]] = {}
    for record in reversed(records):
        key = record.host, record.params.get("jobid")
        if record.metric in _WITH_BOTH_IDS and (key in links or len(links) <= MAX_JOBS):
            links.setdefault(key, set()).update(_ids_in(record))
    if others := set().union(*links.values()) - set(wanted.ids):
        where = Or((is_("jobid", *wanted.ids, *others), *terms[1:]))
        records, is_cut = _latest(store, Selection(where, hosts=hosts))
    jobs = [
        job
        for job in _jobs(records)
        if job.id in wanted.ids or (job.host, job.id) in links
        if uid in (None, job.uid or "-")
    ]
    jobs = [job for job in jobs if job.host == wanted.host] or jobs
    jobs.sort(key=lambda job: job.records[-1].time, reverse=True)
    return Found(jobs[:MAX_JOBS], is_cut or len(jobs) > MAX_JOBS)


def _spellings_of(cluster: str, given: str) -> Filter:
    """`123` and `123.0` also mean `123.ce.example.org`, which is how ARC names it."""
    if given not in (cluster, f"{cluster}.0"):
        return Or(())
    return Comparison("localid", True, "~", f"{cluster}.*")


def _ids_in(link: Record) -> Iterator[str]:
    """Each id under which a job's records may be."""
    local = link.params.get("localid", "")
    cluster = cluster_of(local)
    spellings = (cluster, f"{cluster}.0") if cluster and cluster != local else ()
    return filter(None, (link.params.get("jobid"), local, *spellings))


def _latest(store: Reader, selection: Selection) -> tuple[list[Record], bool]:
    """A long job's many counters must not push out its stages and its configuration."""
    progress: deque[Record] = deque(maxlen=MAX_RECORDS)
    others: deque[Record] = deque(maxlen=MAX_RECORDS)
    count = 0
    with closing(store.records(selection)) as records:
        for record in records:
            (progress if record.metric == "jobprogress" else others).append(record)
            count += 1
    return sorted([*others, *progress], key=attrgetter("time")), count > len(progress) + len(others)


def _jobs(records: Iterable[Record]) -> list[Job]:
    jobs: dict[tuple[str, str, str | None], Job] = {}
    for record in records:
        if jobid := record.params.get("jobid"):
            uid = record.params.get("uid") if record.system == "jobmon" else None
            key = record.host or "", jobid, uid
            jobs.setdefault(key, Job(*key)).records.append(record)
    of_host = defaultdict(list)
    for job in jobs.values():
        of_host[job.host].append(job)
    return [job for own in of_host.values() for job in _joined(own)]


def _joined(jobs: list[Job]) -> list[Job]:
    """Give each of ARC's jobs what the same host sampled from its job files while it ran."""
    kept = [job for job in jobs if job.uid is None]
    owners = {job.id: job for job in kept}
    for monitored in (job for job in jobs if job.uid is not None):
        owner = owners.get(monitored.id) or next(
            (job for job in kept if _ran_as(job, monitored)), None
        )
        if owner and not any(record.system == "jobmon" for record in owner.records):
            owner.records = sorted(owner.records + monitored.records, key=attrgetter("time"))
        else:
            kept.append(monitored)
    return kept


def _ran_as(job: Job, monitored: Job) -> bool:
    links = [link for link in job.named(*_WITH_BOTH_IDS) if monitored.id in _ids_in(link)]
    if not links:
        return False
    end, began = job.turnaround, monitored.records[0].time
    if end is None or end.time < links[-1].time - _LAST_SAMPLE:  # It is in the batch system now.
        waited = links[0].value if links[0].metric == "unfinishedjob" else 0
        return (links[0].time - began).total_seconds() <= waited + _LAST_SAMPLE.total_seconds()
    return -_LAST_SAMPLE.total_seconds() <= (end.time - began).total_seconds() <= end.value
