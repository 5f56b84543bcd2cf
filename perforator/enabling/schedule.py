"""What runs the sampler and the publisher. A host that has a schedule keeps its scheduler."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from perflog.internal.config.load import Config
from perflog.internal.errors import UsageError
from perforator import schedules
from perforator.enabling import systemd
from perforator.enabling.installation import program, scheduled
from perforator.enabling.plan import Plan
from perforator.enabling.switch import editable_files

_CRON_FILE = "etc/cron.d/arc-perflog"
_OTHER_CRON = ("var/spool/cron/*", "var/spool/cron/crontabs/*", "etc/cron.hourly/*")
#: The names in cron.d that each cron reads. Debian's skips `x.bak`, and EL's cronie runs it.
_DEBIAN_CRON_NAMES = re.compile(r"[\w-]+", re.A)
_CRONIE_NAMES = re.compile(r"(?![.#]|.*(?:~|\.rpm(?:save|orig|new))\Z).+")
_NAMES = ("systemdata", "perforator")
_REFRESH = "perfstore refresh"
_WORD = r"""(?:'[^'\n]*'|"[^"\n]*"|[^\s'"])+"""
#: The path of the program called NAME, or a Python that runs it.
_PROGRAM = (
    rf"""(?:'[^'\n]*/NAME'|"[^"\n]*/NAME"|(?:\S*/)?NAME|(?=\S*python|['"]){_WORD} -m NAME)(?!\S)"""
)
_PERFORATOR = _PROGRAM.replace("NAME", "perforator")
#: What may stand before the program in a cron job of ours: a variable, or a known wrapper.
_WRAPPER = (
    r"(?:\w+=\S*|(?:\S*/)?(?:chronic|env|ionice|nice|timeout)(?: +[-\d]\S*)*"
    r"|(?:\S*/)?flock(?: +[-\d]\S*)* +/\S+)"
)
_HELPER = re.compile(rf'^([ \t]*helper[ \t]*=[ \t]*"?\. +){_PERFORATOR}( +agent\b.*\n?)', re.M)


def add_schedule(plan: Plan, config: Config, path: Path, root: Path, user: str) -> str:
    """Plan a schedule that runs this installation, and return the scheduler's name."""
    has_helper = False
    for file in editable_files(path):
        if _HELPER.search(text := plan.read(file) or ""):
            has_helper = True
            plan.write(file, _HELPER.sub(_own_helper, text))
    has_cron = any(_cron_jobs(plan, root, path, name) for name in _NAMES)
    units = systemd.enabled_units(root)
    if not (has_helper or has_cron or units) and systemd.is_running(root):
        units = systemd.TIMERS
    by_cron = has_cron or not (has_helper or units)
    # The agent does not refresh the local store, so even its host gets that one job.
    if not by_cron and (units or systemd.is_running(root)):
        systemd.enable(plan, config, root, user, [*units, systemd.REFRESH_TIMER])
    else:
        if units:
            systemd.enable(plan, config, root, user, units)
        _add_cron_jobs(plan, config, path, root, user, only_refresh=not by_cron)
    if by_cron:
        return "cron"
    return "systemd" if units else "A-REX"


def remove_schedule(plan: Plan, path: Path, root: Path) -> None:
    for file in editable_files(path):
        if text := plan.read(file):
            plan.write(file, _HELPER.sub("", text))
    for name in (*_NAMES, _REFRESH):
        for file, job in _cron_jobs(plan, root, path, name).items():
            plan.write(file, job.sub("", plan.read(file) or ""))
    if not re.search(r"^\s*[^#\s]", plan.read(root / _CRON_FILE) or "", re.M):
        plan.write(root / _CRON_FILE, None)
    systemd.disable(plan, root)


def other_schedules(config: Config, root: Path = Path("/")) -> list[Path]:
    """The cron files that seem to run our programs in a way that `enable` does not take over."""
    arcconf = f"""["']?{re.escape(str(config.path))}["']?"""
    program = _PROGRAM.replace("NAME", "(?:systemdata|perforator)")
    job = re.compile(rf"^[^#\n]*?{program}(?: +--config[ =]{arcconf})? *(?:$|\d?[<>|&;])", re.M)
    found = []
    for file in (*_system_cron_files(root), *(p for glob in _OTHER_CRON for p in root.glob(glob))):
        with suppress(OSError):
            text = file.read_text(errors="replace")
            for name in _NAMES if file.is_relative_to(root / "etc") else ():
                text = _cron_job(name, _WORD).sub("", text)
            if job.search(text):
                found.append(file)
    return found


def idle_schedules(root: Path = Path("/")) -> Iterator[str]:
    """What is scheduled but does not run, each with the remedy."""
    for file in _system_cron_files(root):
        with suppress(OSError):
            text = file.read_text(errors="replace")
            jobs = (_cron_job(name, _WORD).search(text) for name in (*_NAMES, _REFRESH))
            if any(jobs) and not is_running("cron"):
                yield f"the jobs in {file} do not run, because no cron daemon does; start cron"
    if stopped := " ".join(systemd.stopped_units(root)):
        yield f"enabled, but not running: {stopped}; run `systemctl start {stopped}`"


def is_running(scheduler: str) -> bool:
    """Whether cron or systemd is there to follow the schedule. A-REX is reported on elsewhere."""
    if scheduler == "cron":
        names = {process.pid: process.info["name"] for process in psutil.process_iter(["name"])}
        # With `hidepid`, a user who is not root cannot tell.
        return 1 not in names or not {"cron", "crond"}.isdisjoint(names.values())
    return scheduler != "systemd" or systemd.is_running(Path("/"))


def _own_helper(old: re.Match[str]) -> str:
    return old[1] + schedules.helper_words(program("perforator")) + old[2]


def _cron_job(name: str, arcconf: str) -> re.Pattern[str]:
    """A line that runs this command with no argument but a `--config` that matches `arcconf`."""
    name, space, subcommand = name.partition(" ")
    return re.compile(
        r"^(?P<times>[ \t]*(?:@\w+|[\d*]\S*(?:[ \t]+\S+){4})[ \t]+)\S+[ \t]+"
        rf"(?:test -x {_WORD} && )?(?P<prefix>(?:{_WRAPPER}[ \t]+)*)"
        rf"{_PROGRAM.replace('NAME', name)}{space}{subcommand}(?: +--config[ =]{arcconf}(?!\S))?"
        r"(?P<rest>[ \t]*(?:(?:\d?[<>]|[|&;#]).*)?(?:\n|\Z))",
        re.M,
    )


def _system_cron_files(root: Path) -> list[Path]:
    names = _CRONIE_NAMES if _has_cronie(root) else _DEBIAN_CRON_NAMES
    files = (root / "etc/crontab", *sorted(root.glob("etc/cron.d/*")))
    return [file for file in files if names.fullmatch(file.name) and file.is_file()]


def _cron_jobs(plan: Plan, root: Path, path: Path, name: str) -> dict[Path, re.Pattern[str]]:
    """The system's cron files that run this program, each with the pattern of that line."""
    found = {}
    for file in _system_cron_files(root):
        # Outside our own file, a job that names another arc.conf belongs to another set-up.
        arcconf = _WORD if file == root / _CRON_FILE else f"""["']?{re.escape(str(path))}["']?"""
        job = _cron_job(name, arcconf)
        if job.search(plan.read(file) or ""):
            found[file] = job
    return found


def _add_cron_jobs(
    plan: Plan, config: Config, path: Path, root: Path, user: str, *, only_refresh: bool
) -> None:
    """Jobs that are there already keep their files, their times and their redirections."""
    commands = scheduled(config)
    fresh = schedules.cron(*commands, user, schedules.minute_of(config.hostname)).splitlines(True)
    header, wanted = fresh[:-3], list(zip((*_NAMES, _REFRESH), commands, fresh[-3:]))
    for name, words, line in wanted[-1:] if only_refresh else wanted:
        jobs = _cron_jobs(plan, root, path, name)
        for file in jobs or [root / _CRON_FILE]:
            _refuse_if_ignored(file, root)
        for file, job in jobs.items():
            text = job.sub(partial(_own_cron_job, user, words), plan.read(file) or "")
            plan.write(file, text.removesuffix("\n") + "\n")  # cron needs the last newline.
        if not jobs:
            text = plan.read(root / _CRON_FILE) or "".join(header)
            plan.write(root / _CRON_FILE, text.removesuffix("\n") + f"\n{line}")


def _has_cronie(root: Path) -> bool:
    return any((root / name).exists() for name in ("etc/sysconfig/crond", "usr/sbin/crond"))


def _refuse_if_ignored(file: Path, root: Path) -> None:
    """Both crons skip a file that another user could change, and cronie an executable one too."""
    if file.exists():
        status = file.stat()
        if status.st_uid or status.st_mode & (0o7133 if _has_cronie(root) else 0o022):
            raise UsageError(f"cron ignores {file}; give it to root, and chmod it to 0644")


def _own_cron_job(user: str, words: list[str], old: re.Match[str]) -> str:
    return f"{old['times']}{user} {schedules.cron_command(words, old['prefix'])}{old['rest']}"
