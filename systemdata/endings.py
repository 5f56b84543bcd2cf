"""How a job ended, in fixed words, from the text that A-REX keeps of its failure."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from perflog.internal.config.load import Config
from systemdata.accounting import Job
from systemdata.controldir import read_end_of, read_job_file
from systemdata.details import storage_of

_CANCELLED = "Job is canceled by external request"
_STAGING = "Failed in data staging: "
_BATCH = re.compile(r"LRMS error: \((-?[0-9]{1,9})\) ?(.*)")

# What the scanners of ARC 6 and 7, scan-*-job, say after `LRMS error: (CODE)`. The first that
# matches counts.
_BATCH_REASONS = {
    "walltime": "job killed: wall|Job timeout|Job exceeded time limit",
    "cputime": "job killed: cput",
    "memory": "job killed: [pv]?mem|(Job )?out of memory",
    "node-failure": "Node fail",
    "lost": "Job missing from SLURM(?!, exitcode)|Job was lost|Job died unexpectedly"
    "|Job (failed|finished) with unknown exit code|SGE accouting record is incomplete",
    "killed": "Job was (cancelled|killed)|RemoveReason|PeriodicRemove",
    "exit": "Job failed|Job finished with wrong exit code|Job missing from SLURM|ExitReason|[.]*$",
}
# What A-REX itself says.
_AREX_REASONS = {
    "submit": "Job submission to LRMS|Failed (initiating job submission|extracting LRMS ID)",
    "client-upload": "User file: ",
    "stagein": "Data download failed",
    "stageout": "Data upload failed",
    "internal": "Internal error|Job processing failed|Serious troubles|Could not process"
    "|Failed (reading|writing|running plugin|to clean up)|Plugin at state",
}
_MISSING_RTE = re.compile(r"^ERROR: Requested RunTimeEnvironment \S+ is missing", re.M)
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")
_URL_START = re.compile(r"\b(?:file:|[a-z][a-z0-9+]{0,15}://)")
# The storage is to blame for these, though the message does not name it.
_UNNAMED_STORAGE = re.compile(r"timed out|checksum", re.I)
# A-REX logs a failed delivery itself. These are its messages for the steps before and after one.
_UNTIMED = re.compile(
    r"Failed checking source replica|Metadata of replica|Could not (resolve|p(re|ost)-register)"
    r"|Failed to (pre-clean|prepare)|Stage request for|Failed to link/copy cache file"
)

# ARC's accounting has this exit code for a job that left none, too.
_DEFAULT_EXIT_CODE = 1
_DEFAULT_JOB_LOG = "/var/log/arc/arex-jobs.log"
_JOB_LOG_BYTES = 8 * 2**20  # The last 10,000 jobs or so.


class FailedTransfer(NamedTuple):
    #: Empty if the fault was not a storage host's, or ARC does not say whose.
    storage: str
    direction: str
    #: Whether A-REX's own perflog has no record of it.
    untimed: bool


class Ending(NamedTuple):
    #: Empty if a job that did not complete may have failed or been cancelled.
    finishstate: str
    exitcode: int | None = None
    reason: str = ""
    cause: str = ""
    transfers: tuple[FailedTransfer, ...] = ()


class Endings:
    """Tells how the jobs of one control directory ended. Make one for each batch of jobs."""

    def __init__(self, config: Config, controldir: Path) -> None:
        self._config, self._controldir = config, controldir

    def of(self, job: Job) -> Ending:
        exitcode = job.exitcode if job.ran or job.exitcode != _DEFAULT_EXIT_CODE else None
        if job.status != "failed":
            return Ending(job.status, exitcode)
        # A-REX adds a line for each thing that goes wrong. The first is what ended the job.
        lines = self._failure_text(job.jobid).strip().split("\n")
        if lines[0].startswith(_CANCELLED):
            return Ending("cancelled")
        staging = [line.removeprefix(_STAGING) for line in lines if line.startswith(_STAGING)]
        transfers = tuple(self._failed_transfer(job, line) for line in staging)
        cause = ""
        if batch := _BATCH.match(lines[0]):
            reason = _reason_for(batch[2], _BATCH_REASONS)
            if exitcode in (None, _DEFAULT_EXIT_CODE):
                exitcode = int(batch[1]) if int(batch[1]) > 0 else None
        elif lines[0].startswith(_STAGING):
            reason = "stagein" if transfers[0].direction == "download" else "stageout"
            if _DISK_FULL.search(lines[0]) and not transfers[0].storage:
                reason = "no-space"
        elif lines[0]:
            reason = _reason_for(lines[0], _AREX_REASONS)
        elif exitcode in (None, 0, _DEFAULT_EXIT_CODE):
            # The accounting, which is all that is left, has a cancelled job so too.
            return Ending("")
        else:
            reason = "exit"
        if reason == "submit" and _MISSING_RTE.search(self._file(job.jobid, "errors")):
            cause = "runtime-environment"
        return Ending("failed", exitcode, reason, cause, transfers)

    def _failed_transfer(self, job: Job, message: str) -> FailedTransfer:
        start = found.start() if (found := _URL_START.search(message)) else len(message)
        step, url = message[:start], message[start:]
        if url and ("source" in step) != ("destination" in step):
            # A download has a remote source and a local destination.
            is_download = ("source" in step) != url.startswith("file:")
        else:
            is_download = not job.was_submitted
        storage = storage_of(url)
        if not url and _UNNAMED_STORAGE.search(step):
            # The job's list of files has `NAME URL` on each line. One host leaves no doubt.
            listed = self._file(job.jobid, "input" if is_download else "output")
            hosts = set(map(storage_of, re.findall(r"^(?:\\.|[^\s\\])+ (\S+)", listed, re.M)))
            storage = min(hosts - {""}) if len(hosts - {""}) == 1 else ""
        direction = "download" if is_download else "upload"
        return FailedTransfer(storage, direction, bool(_UNTIMED.match(message)))

    def _failure_text(self, jobid: str) -> str:
        """A client may clean its job before the next sample. A-REX's job log keeps the text."""
        if text := self._file(jobid, "failed"):
            return text
        log = self._job_log
        if (start := log.rfind(f" Finished - job id: {jobid}, ")) < 0:
            return ""
        line = log[start : log.find("\n", start)]
        # The log has a full stop for each newline, and escapes quotes.
        text = line.partition(', failure: "')[2].removesuffix('"')
        return text.replace(f".{_STAGING}", f"\n{_STAGING}")

    def _file(self, jobid: str, kind: str) -> str:
        return read_job_file(self._controldir, jobid, kind)

    @cached_property
    def _job_log(self) -> str:
        path = self._config.arc.value("joblog", "arex") or _DEFAULT_JOB_LOG
        newest = read_end_of(Path(path), _JOB_LOG_BYTES)
        return read_end_of(Path(f"{path}.1"), _JOB_LOG_BYTES - len(newest)) + newest


def _reason_for(message: str, reasons: dict[str, str]) -> str:
    return next((name for name, said in reasons.items() if re.match(said, message, re.I)), "other")
