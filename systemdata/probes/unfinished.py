"""The jobs that have not ended: how long they have waited, for what, and their batch ids.

Only files are read, so this works while A-REX is frozen. The state has `STATE SINCE LOCALID` for
each job. It keeps a job's age when a restart of A-REX rewrites the status files, and says whose
batch id has been recorded.
"""

from __future__ import annotations

import heapq
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path

from perflog.internal.config.load import Config
from systemdata.controldir import UNFINISHED_STATES, read_job_file, unfinished_jobs
from systemdata.details import word_of
from systemdata.listing import LATEST
from systemdata.probe import Context, Probe, Value

_METRICS = ("oldestjob", "unfinishedjob", "jobsubmitted")
#: How many jobs are named in each state. In the batch system, as many wait as run.
_OLDEST_FEW = 5
_BATCH_STATES = {"PENDING": "pending", "HELD": "pending", "ERROR": "pending", "RUNNING": "running"}


def probes(config: Config) -> list[Probe]:
    probe = Probe("unfinished", _METRICS, _measure, timeout=40, records_once=True, journaled=True)
    return [probe] if config.controldir else []


def _measure(context: Context) -> Iterator[Value]:
    known, remembered = context.state.get("jobs", {}), {}
    groups: dict[tuple[str, str], list[tuple[int, str, str, str]]] = defaultdict(list)
    batch = LATEST.recent()
    # On a cold disk the first run may not get to every job's batch id. The next goes on.
    reserve = context.time_left() / 4
    for jobid, (state, since) in unfinished_jobs(context).items():
        was, was_since, localid = known.get(jobid, "  ").split(" ")
        if was == state:
            since = min(since, int(was_since))
        elif state in ("ACCEPTED", "PREPARING", "SUBMIT"):
            localid = ""  # A job that was resumed will get another.
        if state == "INLRMS" and not localid and context.time_left() > reserve:
            params = _submission(context.controldir, jobid, context.config)
            if localid := params.get("localid", ""):
                at = datetime.fromtimestamp(since, timezone.utc)
                yield Value("jobsubmitted", 1, "count", params, "arex", at)
        remembered[jobid] = f"{state} {since} {localid}"
        code, reason = batch.find(localid) if state == "INLRMS" else ("", "")
        groups[state, _BATCH_STATES.get(code, "")].append((since, jobid, localid, reason))
    context.state["jobs"] = remembered

    now, oldest = time.time(), dict.fromkeys(UNFINISHED_STATES, 0)
    for (state, batchstate), jobs in groups.items():
        for since, jobid, localid, waiting in heapq.nsmallest(_OLDEST_FEW, jobs):
            age = max(0, int(now - since))
            oldest[state] = max(oldest[state], age)
            if state == "PREPARING" and _waits_for_client(context.controldir, jobid):
                waiting = "client-upload"
            params = _given(
                jobid=jobid, state=state, localid=localid, batchstate=batchstate, waiting=waiting
            )
            yield Value("unfinishedjob", age, "s", params)
    for state, age in oldest.items():
        yield Value("oldestjob", age, "s", {"state": state})


def _submission(controldir: Path, jobid: str, config: Config) -> dict[str, str]:
    local = read_job_file(controldir, jobid, "local")
    found = (re.search(rf"^{key}=(.*)", local, re.M) for key in ("localid", "queue"))
    localid, queue = (word_of(match[1]) if match else "" for match in found)
    return _given(jobid=jobid, localid=localid, lrms=config.lrms or "", queue=queue)


def _waits_for_client(controldir: Path, jobid: str) -> bool:
    """A-REX lists the input files that are still to come. Those that it fetches have a URL."""
    listed = read_job_file(controldir, jobid, "input").strip()
    return bool(listed) and ":" not in listed


def _given(**params: str) -> dict[str, str]:
    return {key: text for key, text in params.items() if text}
