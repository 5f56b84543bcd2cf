"""A job's stages, each with the calls and transfers that happened in it."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

from perflog.internal.records.record import Record
from perfstore.index.columns import END_SLACK_MICROS
from perfstore.jobs.samples import MAX_SECONDS
from perfstore.jobs.search import Job
from perfstore.jobs.sentences import STAGES

#: The stage that each of A-REX's states is. CANCELING counts in the stage before it.
_STAGE_OF = {
    "ACCEPTED": "accepted",
    "PREPARING": "stagein",
    "SUBMIT": "submit",
    "INLRMS": "batch",
    "FINISHING": "stageout",
}
_ENDS = ("FINISHED", "DELETED")
_SUBMISSION = ("jobcreationtiming", "jobsubmissiontiming")
#: A-REX handles a job dozens of times, each in microseconds. Only a slow pass is worth a bar.
_SLOW_PASS_SECONDS = 1
#: These have the unit of a timing, and are no calls.
_NOT_CALLS = ("jobstage", "jobturnaround", "unfinishedjob", "storagetime")
_MAX_STAGES = 100


#: When a job entered a state, and that state.
Change = tuple[datetime, str]


@dataclass
class Stage:
    name: str
    start: datetime
    end: datetime
    #: Whether the job was still in it at `end`.
    is_open: bool = False
    calls: list[Record] = field(default_factory=list)
    #: The `stagedfiles`, `stagedbytes` and `transferfailed` records.
    transfers: list[Record] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


def start_of(timing: Record) -> datetime:
    """A timing is stamped at its end."""
    return timing.time - timedelta(seconds=timing.value)


def stages_of(job: Job, known_until: datetime) -> list[Stage]:
    """The stages from the accounting database, and from A-REX's state changes where those end.

    `known_until` is how far the host's records reach, where a stage that has not ended is cut.
    """
    stages, changes = _recorded(job), _state_changes(job)
    if stages:
        changes = _after(stages[-1].end, changes)
    stages = [*stages, *_from_state_changes(changes, known_until)][-_MAX_STAGES:]
    end = job.turnaround
    if end and stages and stages[-1].is_open and not is_resumed(job):
        last = stages[-1]
        last.end, last.is_open = max(last.start, end.time), False
    for record in job.records if stages else ():
        if record.metric in ("stagedfiles", "stagedbytes"):
            name = "stageout" if record.params.get("kind") == "upload" else "stagein"
            _nearest(stages, record.time, name).transfers.append(record)
        elif record.metric == "transferfailed" and "dtr" not in record.params:
            # It is stamped at the job's end. A job that lacks an input is never submitted.
            earlier = {stage.name for stage in stages if stage.start <= record.time}
            name = "stageout" if "submit" in earlier else "stagein"
            _nearest(stages, record.time, name).transfers.append(record)
        elif _is_call(record):
            submits = record.metric in _SUBMISSION or (record.subsystem or "").startswith("submit")
            middle = record.time - timedelta(seconds=record.value / 2)
            _nearest(stages, middle, "submit" if submits else None).calls.append(record)
    return stages


def has_ended(job: Job) -> bool:
    return any(new in _ENDS for _, new in _state_changes(job))


def is_resumed(job: Job) -> bool:
    """Whether it has been in some state since its last recorded end."""
    return bool(job.turnaround and _after(job.turnaround.time, _state_changes(job)))


def _after(end: datetime, changes: list[Change]) -> list[Change]:
    """The changes of a job that was resumed after `end`, and otherwise none."""
    end += timedelta(microseconds=END_SLACK_MICROS)
    later = [(time, state) for time, state in changes if time > end]
    return later if any(state not in _ENDS for _, state in later) else []


def _is_timing(record: Record) -> bool:
    return record.unit == "s" and 0 <= record.value <= MAX_SECONDS


def _is_call(record: Record) -> bool:
    if record.system == "jobmon" or record.metric in _NOT_CALLS:
        return False
    return _is_timing(record) and (record.system != "arex" or record.value >= _SLOW_PASS_SECONDS)


def _recorded(job: Job) -> list[Stage]:
    stages = [
        Stage(record.params.get("stage", "?"), start_of(record), record.time)
        for record in job.named("jobstage")
        if _is_timing(record)
    ]
    order = {name: number for number, name in enumerate(STAGES)}
    return sorted(stages, key=lambda stage: (stage.end, stage.start, order.get(stage.name, 0)))


def _state_changes(job: Job) -> list[Change]:
    """When the job entered each state. A-REX's times are whole seconds, so many of them tie."""
    order = {state: number for number, state in enumerate((*_STAGE_OF, *_ENDS))}
    changes = [
        (record.time, new)
        for record in job.records
        for old, _, new in [record.metric.partition("-")]
        if record.system == "arex" and new != old
    ]
    # The sampler sees states too, also while A-REX is frozen or writes no perflog.
    changes += ((record.time, "INLRMS") for record in job.named("jobsubmitted"))
    sampled = list(filter(_is_timing, job.named("unfinishedjob")))
    # Each sample works out a slightly different start, so only a state's first and last are taken.
    first = {record.params.get("state"): record for record in reversed(sampled)}
    changes += (
        (start_of(record), record.params.get("state", ""))
        for record in (*first.values(), *sampled[-1:])
    )
    whole = ((time.replace(microsecond=0), state) for time, state in changes if state in order)
    return sorted(whole, key=lambda change: (change[0], order[change[1]]))


def _from_state_changes(seen: list[Change], known_until: datetime) -> list[Stage]:
    changes: list[Change] = []
    for time, state in seen:
        # After a restart, A-REX takes each job up again in the state that it had.
        if not changes or changes[-1][1] != state:
            changes.append((time, state))
    stages = [
        Stage(_STAGE_OF[state], start, end)
        for (start, state), (end, _) in pairwise(changes)
        if state in _STAGE_OF
    ]
    if changes and changes[-1][1] in _STAGE_OF:
        start, state = changes[-1]
        stages.append(Stage(_STAGE_OF[state], start, max(start, known_until), is_open=True))
    return stages


def _nearest(stages: list[Stage], time: datetime, name: str | None) -> Stage:
    """The stage that holds `time`. Stages have whole seconds, so a known `name` goes first."""
    named = [stage for stage in stages if stage.name == name]
    return min(named or stages, key=lambda stage: max(stage.start - time, time - stage.end))
