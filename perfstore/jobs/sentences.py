"""A job's row in plain words. The text holds names that hosts chose, so callers must escape it."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import tzinfo

from perflog.internal.query.summary import Row
from perflog.internal.records.record import parse_time
from perflog.internal.records.units import readable
from perflog.internal.times import moment

#: What a job does in each stage, in their order.
STAGES = {
    "accepted": "waiting for A-REX",
    "stagein": "fetching input",
    "submit": "being submitted",
    "queue": "waiting in the queue",
    "run": "running",
    "notice": "waiting for ARC to notice its end",
    "batch": "in the batch system (INLRMS)",
    "stageout": "storing output",
}

NOT_FOUND = (
    "Give ARC's whole id, the job's URL or the batch system's id. Records can take 15 minutes to "
    "arrive, old ones may have expired, and ARC records a batch id only once its job has ended."
)

_NO_STAGES = (
    "Could not tell where its time went, because no stage of it is recorded.",
    "Stages come from A-REX's own perflog, and from its accounting once the job has ended.",
)
_OPENINGS = {"failed": "It failed after", "cancelled": "It was cancelled. It took"}
_IN_THE_BATCH_SYSTEM = {"queue", "run", "notice", "batch"}
_TRANSFERS = {"download": "downloaded", "cache": "from the cache", "upload": "uploaded"}
_MAX_NAME = 80
_MAX_ERROR = 300


def longest_stage(job: Row) -> Row | None:
    """`None` if no stage took any time."""
    timed = (stage for stage in job["stages"] if stage["seconds"] > 0)
    return max(timed, key=lambda stage: stage["seconds"], default=None)


def summary(job: Row, zone: tzinfo) -> list[str]:
    """Where the job's time went. The first sentence is the answer."""
    stages, stall = list(_of_stages(job, zone)), list(_of_progress(job, zone))
    sentences = stall + stages if job["state"] == "stalled" else stages + stall
    return sentences or list(_NO_STAGES)


def doing(stage: Row) -> str:
    return STAGES.get(stage["stage"]) or f"in {stage['stage'][:_MAX_NAME]}"


def is_unusual(stage: Row) -> bool:
    """Whether it took longer than 95 % of its queue's jobs do, by more than rounding explains."""
    return bool(stage["usual"] and stage["seconds"] > stage["usual"]["p95"] * 1.05 + 1)


def call_name(call: Row) -> str:
    """A batch command, or else the timing's name. A failure is part of the name."""
    params = call["params"]
    name = (params.get("command") or call["metric"])[:_MAX_NAME]
    return f"{name} (exit {params['exit'][:_MAX_NAME]})" if "exit" in params else name


def transfer(moved: Row) -> str:
    """`3 files downloaded, 1.2 GiB`."""
    files = "files" if moved["files"] is None else f"{readable(moved['files'], 'count')} files"
    what = _TRANSFERS.get(moved["kind"], moved["kind"][:_MAX_NAME])
    size = "" if moved["bytes"] is None else f", {readable(moved['bytes'], 'B')}"
    return f"{'1 file' if moved['files'] == 1 else files} {what}{size}"


def _of_stages(job: Row, zone: tzinfo) -> Iterator[str]:
    if not job["stages"]:
        return
    longest, last = longest_stage(job), job["stages"][-1]
    took = _time(job["seconds"]) if job["seconds"] > 0 else "less than a second"
    if last["ended"]:
        opening = f"{_OPENINGS.get(job['state'], 'It took')} {took}"
    else:
        opening = f"It has taken {took} so far"
    if longest:
        share = longest["seconds"] / max(job["seconds"], longest["seconds"])
        opening += f", and spent {_time(longest['seconds'])} ({share * 100:.0f} %) of that"
    yield f"{opening} {doing(longest)}." if longest else f"{opening}."
    if not last["ended"]:
        end = moment(parse_time(job["end"]), zone)
        yield f"It was still {doing(last)} at {end}, where its host's records end."
    yield from _failures(job["stages"])
    for stage in filter(is_unusual, job["stages"]):
        spent, usual = _time(stage["seconds"]), _time(stage["usual"]["p50"])
        yield f"It spent unusually long {doing(stage)}: {spent}, where {usual} is usual."
        # A timing such as jobsubmissiontiming holds its command, which is the better answer.
        calls = [call for call in stage["calls"] if call["seconds"] > stage["seconds"] / 2]
        if calls:
            call = max(calls, key=lambda call: ("command" in call["params"], call["seconds"]))
            yield f"{call_name(call)} took {_time(call['seconds'])} of that."


def _failures(stages: list[Row]) -> Iterator[str]:
    """Outside submission, some calls fail for every job, as HTCondor's condor_config_val does."""
    names = {stage["stage"] for stage in stages}
    if (
        stages[-1]["stage"] == "stageout"
        and "accepted" in names
        and not names & _IN_THE_BATCH_SYSTEM
    ):
        yield "It never reached the batch system."
    for stage in stages:
        failed = [call for call in stage["calls"] if "exit" in call["params"]]
        if failed and stage["stage"] == "submit":
            count = stage["failed_calls"]
            calls = f"{count:,} call{'s' * (count != 1)}"
            yield f"{calls} failed while it was being submitted: {call_name(failed[-1])}."
        for moved in stage["transfers"]:
            if moved["kind"] == "failed":
                yield f"{transfer(moved)} while it was {doing(stage)}."


def _of_progress(job: Row, zone: tzinfo) -> Iterator[str]:
    if not job["progress"]:
        return
    sampled = moment(parse_time(job["progress"]["sampled"]), zone)
    still = job["progress"]["still_for"]
    if error := job["progress"]["error"]:
        yield f"Its progress file could not be read: {error[:_MAX_ERROR]}."
    if job["state"] == "stalled":
        yield f"It has stalled: no progress for {_time(still)}, as sampled at {sampled}."
    elif job["state"] == "unknown":
        then = f", when it had made no progress for {_time(still)}" if still else ""
        yield f"Could not tell whether it still runs. It was last sampled at {sampled}{then}."
    elif job["state"] != "running":
        yield f"It has finished, and its last sample was taken at {sampled}."
    elif still is None:
        yield f"It is running, with no progress known when it was sampled at {sampled}."
    else:
        yield f"It is running, and made progress {_time(still)} before its sample at {sampled}."


def _time(seconds: float) -> str:
    return readable(seconds, "s")
