"""A job's row in plain words. The text holds names that hosts chose, so callers must escape it."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import tzinfo

from perflog.internal.query.summary import Row
from perflog.internal.records.record import parse_time
from perflog.internal.records.units import readable
from perfstore.findings.sentences import moment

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
    "Give ARC's whole id, the job's URL or the batch system's id. A host publishes its records "
    "every 15 minutes, and ARC records a job's batch id only once the job has ended."
)

_TRANSFERS = {"download": "downloaded", "cache": "from the cache", "upload": "uploaded"}
_MAX_NAME = 80


def longest_stage(job: Row) -> Row | None:
    return max(job["stages"], key=lambda stage: stage["seconds"], default=None)


def summary(job: Row, zone: tzinfo) -> list[str]:
    """Where the job's time went. The first sentence is the answer."""
    stages, stall = list(_of_stages(job, zone)), list(_of_progress(job, zone))
    sentences = stall + stages if job["state"] == "stalled" else stages + stall
    return sentences or ["Could not tell where its time went, because no stage of it is recorded."]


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
    longest = longest_stage(job)
    if longest is None:
        return
    last, took = job["stages"][-1], _time(job["seconds"])
    if not last["ended"]:
        opening = f"It has taken {took} so far"
    else:
        opening = f"It failed after {took}" if job["state"] == "failed" else f"It took {took}"
    share = longest["seconds"] / job["seconds"] if job["seconds"] > 0 else 1
    spent = f"{_time(longest['seconds'])} ({min(share, 1) * 100:.0f} %)"
    yield f"{opening}, and spent {spent} of that {doing(longest)}."
    if not last["ended"]:
        end = moment(parse_time(job["end"]), zone)
        yield f"It was still {doing(last)} at {end}, where its host's records end."
    for stage in filter(is_unusual, job["stages"]):
        usual = _time(stage["usual"]["p50"])
        yield f"It spent unusually long {doing(stage)}: {_time(stage['seconds'])}, against {usual}."
        call = max(stage["calls"], key=lambda call: call["seconds"], default=None)
        if call and call["seconds"] > stage["seconds"] / 2:
            yield f"{call_name(call)} took {_time(call['seconds'])} of that."


def _of_progress(job: Row, zone: tzinfo) -> Iterator[str]:
    if not job["progress"]:
        return
    sampled = moment(parse_time(job["progress"]["sampled"]), zone)
    still = job["progress"]["still_for"]
    if job["state"] == "stalled":
        yield f"It has stalled: no progress for {_time(still)}, as sampled at {sampled}."
    elif job["state"] == "unknown":
        then = f", when it had made no progress for {_time(still)}" if still else ""
        yield f"Could not tell whether it still runs. It was last sampled at {sampled}{then}."
    elif job["state"] != "running":
        yield f"It has finished, and its last sample was taken at {sampled}."
    elif still is None:
        yield f"It is running, and had reported no progress when it was sampled at {sampled}."
    else:
        yield f"It is running, and made progress {_time(still)} before its sample at {sampled}."


def _time(seconds: float) -> str:
    return readable(seconds, "s")
