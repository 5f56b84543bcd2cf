"""A job's row in plain words. The text holds names that hosts chose, so callers must escape it."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import tzinfo

from perflog.internal.query.summary import Row
from perflog.internal.records.endings import CAUSES, REASONS
from perflog.internal.records.metrics import has_failed, meaning_of
from perflog.internal.records.record import parse_time
from perflog.internal.records.units import readable
from perflog.internal.times import moment
from perflog.internal.words import MAX_NAME, capitalised, plural

#: What a job does in each stage, in their order.
STAGES = {
    "accepted": "waiting for A-REX",
    "stagein": "waiting for its input",
    "submit": "being submitted",
    "queue": "waiting in the queue",
    "run": "running",
    "notice": "waiting for ARC to notice its end",
    "batch": "in the batch system (INLRMS)",
    "stageout": "storing output",
}

#: What a job does in each of A-REX's states.
STATES = {
    "ACCEPTED": STAGES["accepted"],
    "PREPARING": STAGES["stagein"],
    "SUBMIT": STAGES["submit"],
    "INLRMS": "in the batch system",
    "CANCELING": "being taken out of the batch system",
    "FINISHING": STAGES["stageout"],
}

NOT_FOUND = (
    "Give ARC's whole id, the job's URL or the batch system's id. Records can take 15 minutes to "
    "arrive, and old ones may have expired."
)

_NO_STAGES = (
    "Could not tell where its time went, because no stage of it is recorded.",
    "Stages come from A-REX's own perflog, and from its accounting once the job has ended.",
)
_IN_THE_BATCH_SYSTEM = {"queue", "run", "notice", "batch"}
_TRANSFERS = {"download": "downloaded", "cache": "from the cache", "upload": "uploaded"}
_MAX_HOST = 253
_MAX_ERROR = 300


def longest_stage(job: Row) -> Row | None:
    """`None` if no stage took any time."""
    timed = (stage for stage in job["stages"] if stage["seconds"] > 0)
    return max(timed, key=lambda stage: stage["seconds"], default=None)


def summary(job: Row, zone: tzinfo) -> list[str]:
    """How the job ended or what it waits for, and where its time went. The first is the answer."""
    story = [*_outcome(job), *_waits(job, zone), *_of_stages(job, zone), *_resumed(job, zone)]
    stall = list(_of_progress(job, zone))
    sentences = stall + story if job["state"] == "stalled" else story + stall
    return sentences if job["stages"] or stall else [*sentences, *_NO_STAGES]


def because(end: Row) -> str | None:
    """Why a job failed, as the end of "It failed because". A later release may know more words."""
    if not end["reason"]:
        return None
    known = CAUSES.get(end.get("cause") or "") or REASONS.get(end["reason"])
    return known or f"of {end['reason'][:MAX_NAME]}"


def doing(stage: Row) -> str:
    if stage.get("awaits_client"):
        return "waiting for its client to upload input"
    return STAGES.get(stage["stage"]) or f"in {stage['stage'][:MAX_NAME]}"


def is_unusual(stage: Row) -> bool:
    """Whether it took longer than 95 % of its queue's jobs do, by more than rounding explains."""
    return bool(stage["usual"] and stage["seconds"] > stage["usual"]["p95"] * 1.05 + 1)


def call_name(call: Row) -> str:
    """A batch command, or else the timing's plain name. A failure is part of the name."""
    params = call["params"]
    plain = meaning_of("", call["metric"], "s").title({})
    name: str = (params.get("command") or plain)[:MAX_NAME]
    if not has_failed(call["metric"], params):
        return name
    return f"{name} (exit {params['exit'][:MAX_NAME]})" if "exit" in params else f"{name} (failed)"


def transfer(moved: Row) -> str:
    """`3 files downloaded, 1.2 GiB`."""
    files = "files" if moved["files"] is None else f"{readable(moved['files'], 'count')} files"
    what = _TRANSFERS.get(moved["kind"], moved["kind"][:MAX_NAME])
    size = "" if moved["bytes"] is None else f", {readable(moved['bytes'], 'B')}"
    return f"{'1 file' if moved['files'] == 1 else files} {what}{size}"


def storage(used: Row) -> str:
    """`from se1.example.org: 3 files, 1.2 GiB in 40 s, 1 failed`."""
    way = "to" if used["direction"] == "upload" else "from"
    size = f"{readable(used['bytes'], 'B')} in {_time(used['seconds'])}"
    parts = [f"{plural(int(used['files']), 'file')}, {size}"] * bool(used["files"])
    parts += [f"{used['failures']:,.0f} failed"] * bool(used["failures"])
    return f"{way} {used['storage'][:_MAX_HOST]}: {', '.join(parts) or 'no file'}"


def _outcome(job: Row) -> Iterator[str]:
    node = job["node"] and f"on the node {job['node'][:_MAX_HOST]}"
    code = job["exitcode"] and f"exit code {job['exitcode'][:MAX_NAME]}"
    if job["state"] == "cancelled":
        yield f"It was cancelled, after it had started {node}." if node else "It was cancelled."
    if job["state"] != "failed":
        return
    why = f" because {because(job)}" if job["reason"] else ""
    if job["reason"] == "exit":
        yield f"It failed{why}{f': {code}' if code else ''}{f', {node}' if node else ''}."
        return
    yield f"It failed{why}." if why else "It failed, and its host did not record why."
    for used in job["storage"]:
        if used["failures"]:
            way = "to" if used["direction"] == "upload" else "from"
            failures = plural(int(used["failures"]), "transfer")
            yield f"{failures} {way} {used['storage'][:_MAX_HOST]} failed."
    if node or code:
        yield " ".join(filter(None, ("It ran", node))) + (f", and had {code}." if code else ".")


def _waits(job: Row, zone: tzinfo) -> Iterator[str]:
    """What the latest sample says of an unfinished job, beyond its stage."""
    if job["state"] not in ("pending", "running") or not job["sampled"]:
        return
    sampled = f"as sampled at {moment(parse_time(job['sampled']), zone)}"
    if job["batchstate"] == "pending":
        why = f", for the reason {job['waiting'][:MAX_NAME]}" if job["waiting"] else ""
        yield f"It is pending in the batch system{why}, {sampled}."
    elif job["batchstate"] == "running":
        yield f"It is running in the batch system, {sampled}."
    elif job["waiting"] == "client-upload":
        yield f"It is waiting for its client to upload input, {sampled}."
    elif job["stages"][-1]["stage"] == "batch":
        yield "It is in the batch system, pending or running: only the oldest jobs are told apart."
        if others := job["others_waiting"]:
            reasons = ", ".join(f"{word[:MAX_NAME]} ({jobs:,})" for word, jobs in others.items())
            yield f"The pending jobs there wait for {reasons}, {sampled}."


def _resumed(job: Row, zone: tzinfo) -> Iterator[str]:
    for end in job["earlier_ends"]:
        how = {"failed": "failed", "cancelled": "been cancelled"}.get(end["finishstate"], "ended")
        why = f" because {because(end)}" if end["reason"] else ""
        yield f"It was resumed, having {how} at {moment(parse_time(end['end']), zone)}{why}."


def _of_stages(job: Row, zone: tzinfo) -> Iterator[str]:
    if not job["stages"]:
        return
    longest, last = longest_stage(job), job["stages"][-1]
    took = _time(job["seconds"]) if job["seconds"] > 0 else "less than a second"
    opening = f"It took {took}" if last["ended"] else f"It has taken {took} so far"
    if longest:
        share = longest["seconds"] / max(job["seconds"], longest["seconds"])
        opening += f", and spent {_time(longest['seconds'])} ({share * 100:.0f} %) of that"
    yield f"{opening} {doing(longest)}." if longest else f"{opening}."
    if not last["ended"]:
        end = moment(parse_time(job["end"]), zone)
        doubt = " Could not tell what became of it." * (job["state"] == "unknown")
        yield f"It was still {doing(last)} at {end}, which is the last that is known of it.{doubt}"
    names_a_host = any(used["failures"] for used in job["storage"])
    yield from _failures(job["stages"], with_transfers=not names_a_host)
    for stage in filter(is_unusual, job["stages"]):
        spent, usual = _time(stage["seconds"]), _time(stage["usual"]["p50"])
        yield f"It spent unusually long {doing(stage)}: {spent}, where {usual} is usual."
        # A timing such as jobsubmissiontiming holds its command, which is the better answer.
        calls = [call for call in stage["calls"] if call["seconds"] > stage["seconds"] / 2]
        if calls:
            call = max(calls, key=lambda call: ("command" in call["params"], call["seconds"]))
            yield capitalised(f"{call_name(call)} took {_time(call['seconds'])} of that.")


def _failures(stages: list[Row], with_transfers: bool) -> Iterator[str]:
    """Outside submission, some calls fail for every job, as HTCondor's condor_config_val does."""
    names = {stage["stage"] for stage in stages}
    if (
        stages[-1]["stage"] == "stageout"
        and "accepted" in names
        and not names & _IN_THE_BATCH_SYSTEM
    ):
        yield "It never reached the batch system."
    for stage in stages:
        failed = [call for call in stage["calls"] if has_failed(call["metric"], call["params"])]
        if failed and stage["stage"] == "submit":
            calls = plural(stage["failed_calls"], "call")
            yield f"{calls} failed while it was being submitted: {call_name(failed[-1])}."
        for moved in stage["transfers"] if with_transfers else ():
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
