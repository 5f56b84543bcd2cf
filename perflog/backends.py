"""Timers for the batch system (LRMS) back ends, written to `backends.perflog`.

What is learnt only inside the block goes in the timer's `params`:

    with backends.finished_job("slurm", jobid) as timer:
        timer.params["finishstate"] = finish(jobid)
"""

from __future__ import annotations

from collections.abc import Sequence

from perflog.internal.writing.command_line import CommandLine
from perflog.internal.writing.logger import get_logger
from perflog.internal.writing.timer import Timer

__all__ = [
    "controldir_scan",
    "finished_job",
    "job_creation",
    "job_handling",
    "job_submission",
    "log_scan",
    "lrms_call",
]

_log = get_logger("backends")


def lrms_call(lrms: str, command: str | Sequence[object]) -> Timer:
    """Time one batch system command, given as text or as its arguments."""
    return _log.timer("lrmscalltiming", lrms=lrms, command=CommandLine(command))


def job_creation(lrms: str, jobid: str | None = None) -> Timer:
    """Time the creation of a job script."""
    return _log.timer("jobcreationtiming", lrms=lrms, jobid=jobid)


def job_submission(lrms: str, jobid: str | None = None) -> Timer:
    """Time the submission of a job script."""
    return _log.timer("jobsubmissiontiming", lrms=lrms, jobid=jobid)


def controldir_scan(lrms: str) -> Timer:
    """Time a scanner's access to the control directory."""
    return _log.timer("controldirscantiming", lrms=lrms)


def log_scan(lrms: str, jobid: str | None = None) -> Timer:
    """Time parsing the batch system's log, for one job or, with no `jobid`, for all."""
    scope = "all" if jobid is None else "job"
    return _log.timer("logscantiming", lrms=lrms, scope=scope, jobid=jobid)


def finished_job(lrms: str, jobid: str, finishstate: str | None = None) -> Timer:
    """Time the processing of a finished job."""
    return _log.timer(
        "finishedjobprocessingtiming", lrms=lrms, jobid=jobid, finishstate=finishstate
    )


def job_handling(lrms: str, **counts: int) -> Timer:
    """Time one scanner pass over all jobs. ARC's counts are such as `running=6, done=5`."""
    return _log.timer("jobhandlingtiming", params={"lrms": lrms, **counts})
