"""The timings that ARC's submit and cancel scripts have sent through the job users' channel.

The channel is a pipe that `etc/arc-arex.sh` makes, and any user of the host can write to it. So a
line is never copied: it must have one of three shapes, and name this host's batch system, one of
that system's commands, and a job that A-REX has had. Its record is then built anew.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from functools import cache, partial
from itertools import chain
from pathlib import Path

from perflog.internal.config.load import Config
from perflog.internal.files.directory import open_regular
from systemdata.probe import Context, NoDataError, Probe, Value
from systemdata.programs import output_of

_CHANNELS = Path("/run/arc-perflog")
# The collector's files are smaller than this.
_MAX_FILE_BYTES = 2 * 2**20
_MAX_AGE = timedelta(days=1)

#: The commands that `etc/arex-hooks/install.pl` times, for each back end.
_PBS = ("qsub", "qdel", "qstat", "qmgr", "pbsnodes")
COMMANDS = {
    "slurm": ("sbatch", "scancel", "squeue", "sacct", "scontrol", "sinfo"),
    "condor": ("condor_submit", "condor_rm", "condor_q", "condor_history", "condor_config_val"),
    "pbs": _PBS,
    "pbspro": _PBS,
    "lsf": ("bsub", "bkill", "bjobs", "bparams"),
    "sge": ("qsub", "qdel", "qstat", "qacct", "qconf"),
    "ll": ("llsubmit", "llcancel", "llq", "llclass"),
}
#: The calls with options in ARC's submit and cancel scripts. Any other call is recorded without
#: its options, since each made-up option would take one of the host's series at the store.
_WITH_OPTIONS = {
    *("qsub -r -S -m", "qsub -S", "qconf -sc", "qconf -spl"),
    *("bparams -a", "bkill -s", "llclass -l"),
}
#: How many exit statuses are told apart, since each takes a series too. Any further is `other`.
_MAX_STATUSES = 16
#: The job's id in a line of A-REX's own about a change of state.
_LOGGED_JOB = re.compile(rb"\t[A-Z]+-[A-Z]+\t(\w+)\t")
#: How long a line can have waited in the pipe for the scanner's next pass.
_IN_PIPE_SECONDS = 300

_LINE = re.compile(
    r"(?P<time>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6})Z, -, -, backends,"
    r" (?P<script>(?:submit|cancel)-(?P<lrms>[a-z]{1,10})-job), -,"
    r" (?P<metric>(?P<call>lrmscalltiming)|jobcreationtiming|jobsubmissiontiming), lrms=(?P=lrms)"
    r"(?(call);command=(?P<command>(?P<program>[a-z_]{1,32})(?: --?[A-Za-z][\w-]{0,30}){0,16}))"
    r";jobid=(?P<jobid>\w{1,100})(?(call)(?:;exit=(?P<exit>[1-9]\d{0,2}))?),"
    r" (?P<seconds>\d{1,6}\.\d{9}) s",
    re.ASCII,
)


def probes(config: Config) -> list[Probe]:
    return [probe_for(channel_of(config))] if "arex" in config.arc.blocks else []


def channel_of(config: Config) -> Path:
    """The channel's directory, which is named after A-REX's pid file."""
    return _CHANNELS / Path(config.arc.value("pidfile", "arex") or "arched-arex.pid").stem


def probe_for(channel: Path) -> Probe:
    # It lists no metric, because its records are the scripts' timings and no samples of the host.
    return Probe("jobusers", (), partial(_drain, channel), records_once=True, journaled=True)


def _drain(channel: Path, context: Context) -> list[Value]:
    collected = channel / "collected"
    if not collected.exists():
        raise NoDataError("A-REX has not been started with hooks in its batch scripts")
    # The state is saved together with the records, so a file goes only once it is recorded.
    # An A-REX that is not root can edit that state, so only names in the directory are obeyed.
    for name in set(os.listdir(collected)).intersection(context.state.get("recorded", ())):
        (collected / name).unlink(missing_ok=True)
    if (channel / "record").exists():
        output_of(context, [str(channel / "record"), "collect"])
    names = sorted(name for name in os.listdir(collected) if not name.startswith("."))
    paths = [collected / name for name in names]
    since = min((path.lstat().st_mtime for path in paths), default=0) - _IN_PIPE_SECONDS
    is_job = _job_test(context.config, since)
    values = [value for path in paths for value in _read(path, context.config.lrms, is_job)]
    statuses = context.state.setdefault("statuses", [])
    values = [_with_known_status(value, statuses) for value in values]
    context.time_left()
    context.state["recorded"] = names
    return values


def _with_known_status(value: Value, statuses: list[str]) -> Value:
    status = value.params.get("exit")
    if status is None or status in statuses:
        return value
    if len(statuses) < _MAX_STATUSES:
        statuses.append(status)
        return value
    return value._replace(params={**value.params, "exit": "other"})


def _job_test(config: Config, since: float) -> Callable[[str], bool]:
    """Whether A-REX has a job. For one that its owner has just cleaned away, A-REX's log tells."""

    @cache
    def logged() -> set[bytes]:
        jobs = set[bytes]()
        live, spool = config.directory / "arex.perflog", config.directory / "spool"
        # The spool is listed after the live file is read, so that a rotation hides nothing.
        for path in chain([live], spool.glob("arex-*.perflog")):
            with suppress(OSError), open(open_regular(path), "rb") as file:
                if os.fstat(file.fileno()).st_mtime >= since:
                    while lines := file.readlines(2**20):
                        jobs.update(_LOGGED_JOB.findall(b"".join(lines)))
        return jobs

    @cache
    def is_job(jobid: str) -> bool:
        in_arc7 = f"jobs/{jobid[:3]}/{jobid[3:6]}/{jobid[6:9]}/{jobid[9:]}/local"
        files = (f"{config.controldir}/{name}" for name in (in_arc7, f"job.{jobid}.local"))
        return any(map(os.path.exists, files)) or jobid.encode() in logged()

    return is_job


def _read(path: Path, lrms: str | None, is_job: Callable[[str], bool]) -> Iterator[Value]:
    with open(open_regular(path), "rb") as file:
        collected = datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, timezone.utc)
        yield from values_in(file.read(_MAX_FILE_BYTES), collected, lrms, is_job)
    if path.suffix == ".full":  # Nobody knows how many records did not fit.
        yield _lost(1, "channelfull")


def values_in(
    content: bytes, collected: datetime, lrms: str | None, is_job: Callable[[str], bool]
) -> Iterator[Value]:
    """A value for each line that can be true, and then one that counts all other lines."""
    refused = 0
    for line in filter(None, content.decode("latin-1").split("\n")):
        match = _LINE.fullmatch(line)
        if not (
            match
            and match["lrms"] == lrms
            and match["program"] in (None, *COMMANDS.get(match["lrms"], ()))
            and int(match["exit"] or 0) <= 255
            and is_job(match["jobid"])
        ):
            refused += 1
            continue
        params = {key: match[key] for key in ("lrms", "command", "jobid", "exit") if match[key]}
        if match["call"] and match["command"] not in _WITH_OPTIONS:
            params["command"] = match["program"]
        yield Value(
            *(match["metric"], float(match["seconds"]), "s", params, "backends"),
            time=_believable(match["time"], collected),
            subsystem=match["script"],
        )
    if refused:
        yield _lost(refused, "channelrefused")


def _believable(stamp: str, collected: datetime) -> datetime:
    """The writer's time, unless it would put a record in the future or rewrite the past."""
    try:
        time = datetime.fromisoformat(f"{stamp}+00:00")
    except ValueError:
        return collected
    # A file's time comes from a coarser clock, so it can be a moment behind the last line's.
    return time if collected - _MAX_AGE <= time <= collected + timedelta(seconds=1) else collected


def _lost(count: int, reason: str) -> Value:
    return Value("recordslost", count, "count", {"reason": reason}, "backends")
