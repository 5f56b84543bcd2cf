"""What runs the sampler and the publisher. A host that has a schedule keeps its scheduler."""

from __future__ import annotations

import re
from pathlib import Path

from perflog.internal.config.arcconf import files_of
from perflog.internal.config.load import Config
from perforator import schedules
from perforator.enabling import systemd
from perforator.enabling.installation import command, program
from perforator.enabling.plan import Plan

_CRON_FILE = "etc/cron.d/arc-perflog"
_NAMES = ("systemdata", "perforator")
_WORD = r"""(?:'[^'\n]*'|"[^"\n]*"|[^\s'"])+"""
#: The path of the program called NAME, or a Python that runs it.
_PROGRAM = rf"""(?:'[^'\n]*/NAME'|"[^"\n]*/NAME"|(?:\S*/)?NAME|{_WORD} -m NAME)(?!\S)"""
_PERFORATOR = _PROGRAM.replace("NAME", "perforator")
_HELPER = re.compile(rf'^([ \t]*helper[ \t]*=[ \t]*"?\. +){_PERFORATOR}( +agent\b.*\n?)', re.M)


def add_schedule(plan: Plan, config: Config, path: Path, root: Path, user: str) -> str:
    """Plan a schedule that runs this installation, and return the scheduler's name."""
    has_helper = False
    for file in files_of(path):
        if _HELPER.search(text := plan.read(file) or ""):
            has_helper = True
            plan.write(file, _HELPER.sub(_own_helper, text))
    has_cron = any(_cron_job(name).search(plan.read(root / _CRON_FILE) or "") for name in _NAMES)
    units = systemd.enabled_units(root)
    if not (has_helper or has_cron or units) and systemd.is_running(root):
        units = systemd.TIMERS
    if units:
        systemd.enable(plan, config, root, user, units)
    if has_cron or not (has_helper or units):
        _add_cron_jobs(plan, config, root / _CRON_FILE, user)
        return "cron"
    return "systemd" if units else "A-REX"


def remove_schedule(plan: Plan, path: Path, root: Path) -> None:
    for file in files_of(path):
        if text := plan.read(file):
            plan.write(file, _HELPER.sub("", text))
    if text := plan.read(root / _CRON_FILE):
        for name in _NAMES:
            text = _cron_job(name).sub("", text)
        has_more = re.search(r"^\s*[^#\s]", text, re.M)
        plan.write(root / _CRON_FILE, text if has_more else None)
    systemd.disable(plan, root)


def is_cron_running() -> bool:
    import psutil

    names = (process.info["name"] for process in psutil.process_iter(["name"]))
    return any(name in ("cron", "crond") for name in names)


def _own_helper(old: re.Match[str]) -> str:
    return old[1] + schedules.helper_words(program("perforator")) + old[2]


def _cron_job(name: str) -> re.Pattern[str]:
    """A line that runs this program with no subcommand."""
    return re.compile(
        r"^(?P<times>[ \t]*(?:@\w+|[\d*]\S*(?:[ \t]+\S+){4})[ \t]+)\S+[ \t]+"
        rf"(?:test -x {_WORD} && )?"
        r"""(?P<prefix>(?:[^\s'"]+[ \t]+)*?)(?<!-x )"""
        rf"{_PROGRAM.replace('NAME', name)}(?: +--config[ =]{_WORD})?"
        r"(?P<rest>(?! +[a-z]).*\n?)",
        re.M,
    )


def _add_cron_jobs(plan: Plan, config: Config, path: Path, user: str) -> None:
    """Jobs that are there already keep their times and their redirections."""
    sample, publish = commands = [command(name, config) for name in _NAMES]
    fresh = schedules.cron(sample, publish, user, schedules.minute_of(config.hostname))
    text = plan.read(path) or fresh
    for name, words, line in zip(_NAMES, commands, fresh.splitlines()[-2:]):
        if old := _cron_job(name).search(text):
            job = (
                f"{old['times']}{user} {schedules.cron_command(words, old['prefix'])}{old['rest']}"
            )
            text = text[: old.start()] + job + text[old.end() :]
        else:
            text = text.removesuffix("\n") + f"\n{line}\n"
    plan.write(path, text)
