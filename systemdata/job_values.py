"""The records of one job that has ended."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timezone
from zoneinfo import ZoneInfo

from perflog.internal.config.load import Config
from systemdata.accounting import Job, Transfer
from systemdata.endings import Ending
from systemdata.probe import Value
from systemdata.stages import ends_of, stages_of

METRICS = (
    *("jobturnaround", "jobstage", "stagedfiles", "stagedbytes", "transferfailed"),
    *("storagetime", "storagebytes", "storagefiles", "storagefailures"),
)


def values_of(job: Job, ending: Ending, recorded_ends: int, config: Config) -> Iterator[Value]:
    """A resumed job gets a new turnaround, but only the stages and transfers that are new."""

    def value(metric: str, amount: int, unit: str, at: int, **params: str | None) -> Value:
        given = {key: text for key, text in {"jobid": job.jobid, **params}.items() if text}
        system = "arex" if metric in ("jobstage", "jobturnaround") else "data"
        return Value(metric, amount, unit, given, system, datetime.fromtimestamp(at, timezone.utc))

    end, lrms, details = job.ended, job.lrms.lower() or config.lrms, config.job_details
    accepted = min(job.accepted, end)  # The clock may have been set back in between.
    zone = ZoneInfo(config.timezone) if config.timezone else None
    recorded_until = -1
    if recorded_ends:
        recorded_until = max(ends_of(job.events, accepted, end, zone)[:recorded_ends], default=-1)

    for name, start, stop in stages_of(job.events, accepted, end, zone):
        if stop > recorded_until:
            yield value("jobstage", stop - start, "s", stop, lrms=lrms, queue=job.queue, stage=name)
    yield value(
        *("jobturnaround", end - accepted, "s", end),
        localid=job.localid,
        lrms=lrms,
        queue=job.queue,
        finishstate=ending.finishstate,
        node=job.node if "node" in details else None,
        exitcode=None if ending.exitcode is None else str(ending.exitcode),
        reason=ending.reason,
        cause=ending.cause,
        vo=job.vo,
    )

    by_kind: dict[str, list[Transfer]] = defaultdict(list)
    by_host: dict[tuple[str, str], list[Transfer]] = defaultdict(list)
    for transfer in job.transfers:
        if transfer.ended > recorded_until:
            by_kind[transfer.kind].append(transfer)
            if transfer.kind != "cache":
                by_host[transfer.storage, transfer.kind].append(transfer)
    for kind, files in by_kind.items():
        yield value("stagedfiles", len(files), "count", end, kind=kind)
        yield value("stagedbytes", sum(file.size for file in files), "B", end, kind=kind)
    if untimed := sum(failure.untimed for failure in ending.transfers):
        yield value("transferfailed", untimed, "count", end)

    failures = Counter((failure.storage, failure.direction) for failure in ending.transfers)
    for storage, direction in sorted({*by_host, *failures}):
        if storage and "storage" in details:
            files = by_host[storage, direction]
            for metric, amount, unit in (
                ("storagetime", sum(file.seconds for file in files), "s"),
                ("storagebytes", sum(file.size for file in files), "B"),
                ("storagefiles", len(files), "count"),
                ("storagefailures", failures[storage, direction], "count"),
            ):
                yield value(metric, amount, unit, end, storage=storage, direction=direction)
