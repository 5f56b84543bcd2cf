"""What the batch systems share: running the command that lists jobs, and reading its lines."""

from __future__ import annotations

import io
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from systemdata.probe import Context, ProbeError
from systemdata.programs import Said, said_by

_MAX_LINE = 4096
_JOB_ID = re.compile(r" *[0-9]")
_ERROR = re.compile(r"\b(?:error|fatal):|^-- Failed to fetch", re.I)
# On standard error these mean that a server did not answer, so that jobs may be missing.
_NO_ANSWER = re.compile(
    r"\btime[d ]*out|connect|contact|communicat|commlib|respond|reach|is down|load_jobs|denied"
    r"|unavailable|fail(ed|ure)|unable|cannot|can't|could not|error occurred",
    re.I,
)
# Wrappers and old settings make these, on every call.
_CHATTER = re.compile(r"^(un)?loading |warning|obsolete|defunct|deprecated", re.I)
# A listing tells of jobs for no longer than one sample can take.
_RECENT_SECONDS = 180


class BatchJob(NamedTuple):
    #: The part of ARC's `localid` that names the job, or empty.
    id: str
    #: Slurm's name for it, where one fits.
    state: str
    #: The batch system's fixed word for why the job waits, if it has such words.
    reason: str = ""


class BatchQueue:
    """The last listing of this process, so that a sample asks the batch system only once."""

    def __init__(self) -> None:
        self._jobs: dict[str, BatchJob] = {}
        self._taken = 0.0

    def keep(self, jobs: Iterable[BatchJob]) -> None:
        self._jobs, self._taken = {job.id: job for job in jobs if job.id}, time.monotonic()

    def recent(self) -> BatchQueue:
        return self if time.monotonic() - self._taken < _RECENT_SECONDS else BatchQueue()

    def find(self, localid: str) -> tuple[str, str]:
        """The job's state and reason. With HTCondor and PBS, ARC's id has a host after a dot."""
        job = self._jobs.get(localid) or self._jobs.get(localid.partition(".")[0])
        return (job.state, job.reason) if job else ("", "")


LATEST = BatchQueue()


def locate(context: Context, program: str, option: str) -> str:
    """The path of `program` in the directory that arc.conf's `option` names, or its bare name."""
    return os.path.join(context.config.lrms_option(option) or "", program)


def list_rows(
    context: Context,
    command: Sequence[str],
    row: str,
    *,
    other: str | None = None,
    header: str | None = None,
    nothing: str | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Iterator[re.Match[str]]:
    """Run `command`, and match the pattern `row` against each line that is a job.

    `nothing` is its message for an empty list, whatever its exit status. An exit status of 0 proves
    little: squeue gives it when a cluster did not answer, and so do sites' wrappers. So what the
    command says on standard error fails the listing too, if it sounds like a server's silence, or
    if there is no job to show that the command worked.
    """
    said = said_by(context, command, environ)
    # A banner may stand above the message.
    is_empty = bool(
        nothing and any(t.rstrip().endswith(nothing) for t in (said.output, said.errors))
    )
    if said.status != 0 and not is_empty:
        raise said.failure()
    _refuse(said, _NO_ANSWER.search)
    if is_empty:
        return
    job = None
    for job in _rows(said.output, row, other, header):
        yield job
    if job is None:
        _refuse(said, lambda line: line and not _CHATTER.search(line))


def _refuse(said: Said, is_bad: Callable[[str], object]) -> None:
    for line in map(str.strip, said.errors.splitlines()):
        if is_bad(line):
            raise said._replace(errors=line).failure()


def _rows(output: str, row: str, other: str | None, header: str | None) -> Iterator[re.Match[str]]:
    """Lines that match `other`, and all down to the first that matches `header`, are not jobs.

    Any other line is a banner, as sites and servers print them, provided that it stands beside jobs
    and looks like neither a job nor an error. Otherwise a changed format could count as no jobs.
    """
    job, no_job = re.compile(row), re.compile("|".join(filter(None, (other, header))) or r"(?!)")
    if header and (found := re.search(f"^(?:{header})", output, re.M)):
        output = output[found.start() :]
    banner, has_jobs = None, False
    for text in io.StringIO(output, newline=None):
        line = text.rstrip()[:_MAX_LINE]
        if not line or no_job.match(line):
            continue
        if match := job.fullmatch(line):
            has_jobs = True
            yield match
        elif _ERROR.search(line) or (header and _JOB_ID.match(line)):
            raise _unreadable(line)
        else:
            banner = banner or line
    if banner and not has_jobs:
        raise _unreadable(banner)


def _unreadable(line: str) -> ProbeError:
    # The message quotes only the line's first word, because the rest names a user and a job.
    word = (line.split() or [line])[0]  # A line that was cut to its limit can be all spaces.
    return ProbeError(f"cannot read the batch system's line that starts {word[:12]!r}")


def name_states(
    rows: Iterable[re.Match[str]], names: Mapping[str, str], ended: str
) -> Iterator[BatchJob]:
    """Give each row's `state` its common name, and drop the `ended`. Spaces separate the codes."""
    name_of = {code: name for name, listed in names.items() for code in listed.split()}
    dropped = ended.split()
    for row in rows:
        if (code := row["state"]) not in dropped:
            yield BatchJob(row["id"], name_of.get(code, code))
