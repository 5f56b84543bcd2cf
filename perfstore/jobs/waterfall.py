"""The lines of a job's waterfall, which the page and the command each draw in their own way."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from perflog.internal.query.summary import Row
from perflog.internal.records.metrics import has_failed
from perflog.internal.records.record import parse_time
from perflog.internal.words import plural
from perfstore.jobs import sentences


class Bar(NamedTuple):
    name: str
    #: `None` for a line that has no time of its own, such as the files that were staged.
    seconds: float | None = None
    #: Where it starts and how long it is, as shares of the whole job.
    offset: float = 0
    width: float = 0
    #: The stage's row, or `None` for something within the stage above.
    stage: Row | None = None
    is_longest: bool = False
    has_failed: bool = False


def bars(job: Row) -> Iterator[Bar]:
    start, longest = parse_time(job["start"]), sentences.longest_stage(job)
    whole = (parse_time(job["end"]) - start).total_seconds() or 1

    def placed(name: str, span: Row) -> Bar:
        offset = min(max((parse_time(span["start"]) - start).total_seconds() / whole, 0), 1)
        return Bar(name, span["seconds"], offset, min(span["seconds"] / whole, 1 - offset))

    last_of = {stage["stage"]: stage for stage in job["stages"]}
    for stage in job["stages"]:
        yield placed(stage["stage"], stage)._replace(stage=stage, is_longest=stage is longest)
        for moved in stage["transfers"]:
            yield Bar(sentences.transfer(moved), has_failed=moved["kind"] == "failed")
        for used in job["storage"]:
            name = "stageout" if used["direction"] == "upload" else "stagein"
            if stage is last_of.get(name, job["stages"][-1]):
                yield Bar(sentences.storage(used), has_failed=bool(used["failures"]))
        for call in stage["calls"]:
            failed = has_failed(call["metric"], call["params"])
            yield placed(sentences.call_name(call), call)._replace(has_failed=failed)
        if more := stage["more_calls"]:
            yield Bar(f"and {plural(more, 'more call')}")
