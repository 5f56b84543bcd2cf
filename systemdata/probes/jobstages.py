"""Where each ended job's time went, from A-REX's accounting database.

Rows are completed late and in any order, and clocks jump, so no time says which jobs are recorded.
The state instead names the newest row that was seen, and lists the rows up to it that still wait.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from perflog.internal.config.load import Config
from systemdata.accounting import Database, Job, open_database
from systemdata.controldir import count_untimed_failures
from systemdata.probe import MORE, Context, Probe, Value
from systemdata.stages import stages_of

_METRICS = ("jobturnaround", "jobstage", "stagedfiles", "stagedbytes", "transferfailed")

_FIRST_RUN_SECONDS = 24 * 3600
#: A backlog is recorded in parts of this size, which bounds the memory.
_JOBS_AT_A_TIME = 1000
# A-REX stores a job's last events just after it marks the row as ended. If it was killed in
# between they never come, and after this long the job is recorded without them.
_EVENTS_WAIT_SECONDS = 3600
_LAST_UNIX_TIME = 2**37  # In the year 6325, which `datetime` can still hold.


def probes(config: Config) -> list[Probe]:
    if config.controldir is None:
        return []
    measure = partial(_measure, config.controldir)
    return [Probe("jobstages", _METRICS, measure, timeout=20, records_once=True, journaled=True)]


def _measure(controldir: Path, context: Context) -> Iterator[Value]:
    with open_database(context, controldir) as database:
        jobs, state = _ended_jobs(context, database)
    context.state.clear()
    context.state.update(state)
    for job in jobs:
        if _has_times(job):
            yield from _values(job, controldir, context.config)
        else:
            params = {"reason": "a job's row in the accounting database has no valid times"}
            yield Value("recordslost", 1, "count", params, "arex")


def _ended_jobs(context: Context, database: Database) -> tuple[list[Job], dict[str, Any]]:
    """The next jobs to record, and the state that follows from recording them."""
    state, now = context.state, time.time()
    # A-REX writes between these queries, so their order matters. A row up to `newest` that is not
    # in progress at the second has its end by the last. Later rows are left to the next run.
    newest = database.newest_row()
    waiting = {row for row in database.rows_in_progress() if row <= newest}
    if state and database.jobid(state["row"]) == state["jobid"]:
        # `arcctl accounting database migrate` gives old jobs new rows, and `since` bars those.
        since = state["since"] if state["since"] <= now else now - _FIRST_RUN_SECONDS
        unrecorded = {*state["waiting"], *database.rows_after(state["row"], since)}
    else:
        # The database is new to us. After a restore or an upgrade, it may hold recorded jobs.
        since = min(max(state.get("latest_end", 0), now - _FIRST_RUN_SECONDS), now)
        unrecorded = set(database.rows_ended_after(since))
    ended = sorted(row for row in unrecorded - waiting if row <= newest)
    waiting.update(ended)
    jobs: list[Job] = []
    # A run that times out records nothing. So on a slow disk it stops reading while it has time.
    reserve, more = context.time_left() / 2, False
    for row in ended:
        if len(jobs) == _JOBS_AT_A_TIME or (context.time_left() < reserve and jobs):
            more = True
            break
        job = database.job(row)
        if job is None or _is_complete(job, now):
            waiting.remove(row)
            jobs += [job] if job else []
    # A clock that was once ahead must not leave `latest_end` in the future.
    ends = (job.ended for job in jobs if _has_times(job))
    return jobs, {
        "row": newest,
        "jobid": database.jobid(newest),
        "since": since,
        "waiting": sorted(waiting),
        "latest_end": max([min(state.get("latest_end", 0), int(now)), *ends]),
        MORE: more,
    }


def _has_times(job: Job) -> bool:
    return all(isinstance(t, int) and 0 < t < _LAST_UNIX_TIME for t in (job.accepted, job.ended))


def _is_complete(job: Job, now: float) -> bool:
    if any(key == "FINISHED" for key, _ in job.events) or not _has_times(job):
        return True
    return abs(now - job.ended) > _EVENTS_WAIT_SECONDS


def _values(job: Job, controldir: Path, config: Config) -> Iterator[Value]:
    def given(**params: str | None) -> dict[str, str]:
        return {key: text for key, text in {"jobid": job.jobid, **params}.items() if text}

    lrms = job.lrms.lower() or config.lrms
    accepted = min(job.accepted, job.ended)  # The clock may have been set back in between.
    zone = ZoneInfo(config.timezone) if config.timezone else None
    for stage in stages_of(job.events, accepted, job.ended, zone):
        params = given(lrms=lrms, queue=job.queue, stage=stage.name)
        yield Value("jobstage", stage.end - stage.start, "s", params, "arex", _time(stage.end))
    end = _time(job.ended)
    params = given(localid=job.localid, lrms=lrms, queue=job.queue, finishstate=job.status)
    yield Value("jobturnaround", job.ended - accepted, "s", params, "arex", end)
    for kind, (files, size) in job.transfers.items():
        yield Value("stagedfiles", files, "count", given(kind=kind), "data", end)
        if 0 <= size < 2**62:  # Any other size is damage.
            yield Value("stagedbytes", size, "B", given(kind=kind), "data", end)
    if job.status == "failed" and (failures := count_untimed_failures(controldir, job.jobid)):
        yield Value("transferfailed", failures, "count", given(), "data", end)


def _time(unix_time: int) -> datetime:
    return datetime.fromtimestamp(unix_time, timezone.utc)
