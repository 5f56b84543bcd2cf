"""The timings that ARC's submit and cancel scripts have sent through the job users' channel.

The channel is a pipe that `etc/arc-arex.sh` makes, and any user of the host can write to it. So a
line is never copied: it must match one of three shapes, and its record is built anew.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path

from perflog.internal.config.load import Config
from perflog.internal.files.directory import open_regular
from systemdata.probe import Context, NoDataError, Probe, Value
from systemdata.programs import output_of

_CHANNELS = Path("/run/arc-perflog")
# The collector's files are smaller than this.
_MAX_FILE_BYTES = 2 * 2**20
_MAX_AGE = timedelta(days=1)

_LINE = re.compile(
    r"(?P<time>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6})Z, -, -, backends,"
    r" (?P<script>(?:submit|cancel)-(?P<lrms>slurm|condor|pbs|pbspro|lsf|sge|ll)-job), -,"
    r" (?P<metric>(?P<call>lrmscalltiming)|jobcreationtiming|jobsubmissiontiming), lrms=(?P=lrms)"
    r"(?(call);command=(?P<command>[a-z_]{1,32}(?: --?[A-Za-z][\w-]{0,30}){0,16}))"
    r"(?:;jobid=(?P<jobid>\w{1,100}))?(?(call)(?:;exit=(?P<exit>[1-9]\d{0,2}))?),"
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
    values = [value for name in names for value in _read(collected / name)]
    context.time_left()
    context.state["recorded"] = names
    return values


def _read(path: Path) -> Iterator[Value]:
    with open(open_regular(path), "rb") as file:
        collected = datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, timezone.utc)
        yield from values_in(file.read(_MAX_FILE_BYTES), collected)
    if path.suffix == ".full":  # Nobody knows how many records did not fit.
        yield _lost(1, "channelfull")


def values_in(content: bytes, collected: datetime) -> Iterator[Value]:
    """A value for each well-formed line, and then one that counts all other lines."""
    refused = 0
    for line in filter(None, content.decode("latin-1").split("\n")):
        match = _LINE.fullmatch(line)
        if match is None:
            refused += 1
            continue
        params = {key: match[key] for key in ("lrms", "command", "jobid", "exit") if match[key]}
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
