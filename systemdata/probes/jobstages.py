"""How each job ended and where its time went, from A-REX's accounting database.

Rows are completed late and in any order, and clocks jump, so no time says which jobs are recorded.
The state instead names the newest row that was seen, and lists the rows up to it that still wait.
It also names the newest event, since a job that was resumed shows only by a second FINISHED.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from perflog.internal.config.load import Config
from systemdata.accounting import Database, Job, open_database
from systemdata.endings import Endings
from systemdata.job_values import METRICS, values_of
from systemdata.probe import MORE, Context, Probe, Value

_FIRST_RUN_SECONDS = 24 * 3600
#: A backlog is recorded in parts of this size, which bounds the memory.
_JOBS_AT_A_TIME = 1000
# A-REX stores a job's last events just after it marks the row as ended. If it was killed in
# between they never come, and after this long the job is recorded without them.
_EVENTS_WAIT_SECONDS = 3600
_NOT_RESUMED = -1  # It is below every event's number.
_LAST_UNIX_TIME = 2**37  # In the year 6325, which `datetime` can still hold.


def probes(config: Config) -> list[Probe]:
    probe = Probe("jobstages", METRICS, _measure, timeout=20, records_once=True, journaled=True)
    return [probe] if config.controldir else []


def _measure(context: Context) -> Iterator[Value]:
    with open_database(context, context.controldir) as database:
        jobs, state = _ended_jobs(context, database)
    context.state.clear()
    context.state.update(state)
    endings = Endings(context.config, context.controldir)
    for job, recorded_ends in jobs:
        if _has_times(job):
            yield from values_of(job, endings.of(job), recorded_ends, context.config)
        else:
            params = {"reason": "a job's row in the accounting database has no valid times"}
            yield Value("recordslost", 1, "count", params, "arex")


def _ended_jobs(
    context: Context, database: Database
) -> tuple[list[tuple[Job, int]], dict[str, Any]]:
    """The next jobs to record, each with how many of its ends already are, and the new state."""
    state, now = context.state, time.time()
    # A-REX writes between these queries, so their order matters. A row up to `newest` that is not
    # in progress at the third has its end by the last. Later rows are left to the next run.
    newest_event, newest = database.newest_event(), database.newest_row()
    waiting = {row for row in database.rows_in_progress() if row <= newest}
    if state and database.jobid(state["row"]) == state["jobid"]:
        # `arcctl accounting database migrate` gives old jobs new rows, and `since` bars those.
        since = state["since"] if state["since"] <= now else now - _FIRST_RUN_SECONDS
        resumed = _resumed(state, database, newest_event)
        unrecorded = {
            *state["waiting"],
            *database.rows_ended(state["row"], newest, since),
            *resumed,
        }
    else:
        # The database is new to us. After a restore or an upgrade, it may hold recorded jobs.
        since = min(max(state.get("latest_end", 0), now - _FIRST_RUN_SECONDS), now)
        first, resumed = database.first_row_ended(since), {}
        unrecorded = set(database.rows_ended(first - 1, newest, since) if first else ())
    ended = sorted(unrecorded - waiting)
    waiting.update(ended)
    jobs: list[tuple[Job, int]] = []
    # A run that times out records nothing. So on a slow disk it stops reading while it has time.
    reserve, more = context.time_left() / 2, False
    for row in ended:
        if len(jobs) == _JOBS_AT_A_TIME or (context.time_left() < reserve and jobs):
            more = True
            break
        job = database.job(row, with_vo="vo" in context.config.job_details)
        if job and not _is_complete(job, newest_event, now):
            continue
        waiting.remove(row)
        recorded_up_to = resumed.pop(row, _NOT_RESUMED)
        if job:
            recorded = [number <= recorded_up_to for number in _finishes(job)]
            # A resumed job has an old FINISHED and a new one. With only a new one, these are the
            # late events of a job that was recorded without them.
            if recorded_up_to == _NOT_RESUMED or (any(recorded) and not all(recorded)):
                jobs.append((job, sum(recorded)))
    # A clock that was once ahead must not leave `latest_end` in the future.
    ends = (job.ended for job, _ in jobs if _has_times(job))
    return jobs, {
        "row": newest,
        "jobid": database.jobid(newest),
        "since": since,
        "waiting": sorted(waiting),
        "event": newest_event,
        "resumed": sorted(map(list, resumed.items())),
        "latest_end": max([min(state.get("latest_end", 0), int(now)), *ends]),
        MORE: more,
    }


def _resumed(state: dict[str, Any], database: Database, newest_event: int) -> dict[int, int]:
    """The recorded rows that have ended again, each with the last event that was recorded."""
    seen, waiting = state.get("event", newest_event), set(state["waiting"])
    finished = database.rows_finished(seen, newest_event)
    again = {row: seen for row in finished if row <= state["row"] and row not in waiting}
    return {**again, **dict(state.get("resumed", ()))}


def _finishes(job: Job) -> list[int]:
    return [number for (key, _), number in job.events.items() if key == "FINISHED"]


def _has_times(job: Job) -> bool:
    return all(isinstance(t, int) and 0 < t < _LAST_UNIX_TIME for t in (job.accepted, job.ended))


def _is_complete(job: Job, newest_event: int, now: float) -> bool:
    if finishes := _finishes(job):
        return max(finishes) <= newest_event  # A later one would look like a resumed job's.
    return not _has_times(job) or abs(now - job.ended) > _EVENTS_WAIT_SECONDS
