"""What `enable` and `disable` tell the administrator afterwards."""

from __future__ import annotations

import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress

from perflog.internal.config.load import Config
from perflog.internal.records.units import readable
from perflog.internal.words import plural
from perforator import schedules
from perforator.backlog import Waiting, backlog
from perforator.enabling.installation import STORE_NEEDED, command, has_store, shipped
from perforator.health import Health
from perforator.old_logs import old_logs
from perforator.spool import Spool
from systemdata.arc_writers import arc_writers
from systemdata.running_arex import find_arex

_NAMED = 8
_DETAILS = {"node": "worker nodes", "storage": "storage hosts", "vo": "VOs"}
_WHEN_IT_SUITS = "When it suits you, run: systemctl restart arc-arex"


def what_leaves(config: Config) -> Iterator[str]:
    """Which records go where, and what becomes of those that are already on the host."""
    if old := old_logs(config):
        logs = [Waiting(path, status.st_size, status.st_mtime) for path, status in old.items()]
        yield (
            f"The logs from before reporting was on are neither sent nor deleted: {_listed(logs)}. "
            "To have them treated like new ones, run: perforator --take-old-logs"
        )
    if not config.url:
        what = "No record" if config.mail or config.notify else "Nothing"
        yield (
            f"{what} leaves this host. New records are kept in {config.directory} for "
            f"{config.keep_days:g} days (perflog_keep_days), and then deleted."
        )
        return
    names = ["queues", *(name for key, name in _DETAILS.items() if key in config.job_details)]
    yield (
        f"What leaves this host: every {schedules.PUBLISH_MINUTES} minutes, the records in "
        f"{config.directory} go to {config.url}. They hold timings, job ids, how each job ended, "
        f"the names of {', '.join(names)} (perflog_job_details), and this host's load, paths and "
        "versions. They hold no user's DN, job name, file name or URL."
    )
    if config.jobmon_mode != "off":
        yield "Job monitoring is on, so what jobs report of themselves goes too, with their uids."
    if waiting := backlog(config, time.time(), []):
        yield f"What waits to be published goes with the next run: {_listed(waiting)}."
    spool = Spool(config.directory)
    if (former := Health.load(spool).paused_by) not in ("", config.url):
        yield f"What was published to {former}, and is still kept in {spool.path}, goes too."


def who_is_told(config: Config) -> Iterator[str]:
    names = [*config.mail, *([f"the receivers in {config.notify}"] if config.notify else [])]
    if names:
        test = _typed("perforator", config, "check", "--send-test")
        then = f"For a test message, run: {test}" if has_store() else f"But {STORE_NEEDED}."
        yield f"A message goes to {', '.join(names)} when an incident begins or ends. {then}"


def _listed(files: list[Waiting]) -> str:
    """Their number, size and age, and the names of the oldest."""
    size = readable(sum(item.size for item in files), "B")
    since = time.strftime("%Y-%m-%d", time.localtime(files[0].modified))
    names = [item.path.name for item in files[:_NAMED]] + ["..."] * (len(files) > _NAMED)
    count = plural(len(files), "file")
    return f"{count} ({size}, the oldest last written on {since}): {', '.join(names)}"


def restart_advice(config: Config) -> str | None:
    """Whether the running A-REX lacks what the configuration now asks for."""
    silences = list(arc_writers(config).values())
    if not silences:
        return None
    if "arex" not in config.arc.blocks:
        return "ARC 5 reads the switch when A-REX starts. If it was off then, restart A-REX."
    if any(silence and silence.needs_restart for silence in silences):
        return f"A-REX needs a restart before all of ARC is timed. {_WHEN_IT_SUITS}"
    if silences[0]:
        return f"{silences[0].cause}. A-REX reads the new settings when it next starts."
    if _has_older_hooks(config):
        return f"A-REX needs a restart to take up this release's hooks. {_WHEN_IT_SUITS}"
    return "A-REX needs no restart."


def _has_older_hooks(config: Config) -> bool:
    with suppress(OSError):
        if arex := find_arex(config):
            ours, copies = shipped("arex-hooks"), arex.location.glob("perflog/*.sh")
            return any(copy.read_bytes() != (ours / copy.name).read_bytes() for copy in copies)
    return False


def first_answer(config: Config) -> str:
    """The command that tells the most from this host's own records."""
    if has_store():
        return _typed("perfstore", config, "findings", "--local")
    return _typed("perflog", config, "summary")


def _typed(name: str, config: Config, *arguments: str) -> str:
    """A command as the administrator would type it: by its bare name if the PATH finds it."""
    words = command(name, config, *arguments)
    if words[0] == shutil.which(name):
        words[0] = name
    return shlex.join(words)
