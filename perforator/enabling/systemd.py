"""systemd's timers, or the agent's service where the administrator has chosen that."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from perflog.internal.config.load import Config
from perforator import schedules
from perforator.enabling.installation import command, scheduled
from perforator.enabling.plan import Plan

TIMERS = ["systemdata.timer", "perforator.timer"]
REFRESH_TIMER = f"{schedules.REFRESH}.timer"

_AGENT = "perforator-agent.service"
_STARTED = (*TIMERS, REFRESH_TIMER, _AGENT)
_LOCAL = "etc/systemd/system"
_UNIT_DIRECTORIES = (_LOCAL, "usr/lib/systemd/system", "lib/systemd/system")
#: The program that each service runs, and its arguments.
_SERVICES = {
    "systemdata.service": ["systemdata"],
    "perforator.service": ["perforator"],
    f"{schedules.REFRESH}.service": ["perfstore", "refresh"],
    _AGENT: ["perforator", "agent"],
}
_MARK = "# Written by perforator enable, and removed by perforator disable.\n"
_SYSTEMCTL_SECONDS = 120


def is_running(root: Path) -> bool:
    return (root / "run/systemd/system").is_dir()


def enabled_units(root: Path) -> list[str]:
    """The units that run now or start at boot. One timer stands for both."""
    found = _linked(root) | _active(root)
    return [*(TIMERS if found & {*TIMERS} else []), *([_AGENT] if _AGENT in found else [])]


def stopped_units(root: Path) -> list[str]:
    """Our units that start at boot, but do not run now."""
    linked = _linked(root).intersection(_STARTED)
    return sorted(linked and linked - _active(root))


def enable(plan: Plan, config: Config, root: Path, user: str, units: list[str]) -> None:
    """Write the units that no package has brought, and adapt the others by a drop-in."""
    before = len(plan.changes)
    own = schedules.systemd_units(*scheduled(config), user)
    services = [unit.replace(".timer", ".service") for unit in units]
    for name in dict.fromkeys([*services, *units]):
        texts = (plan.read(root / directory / name) for directory in _UNIT_DIRECTORIES)
        text = next(filter(None, texts), None)
        if name in own and (text is None or text.startswith(_MARK)):
            plan.write(root / _LOCAL / name, _MARK + own[name])
        elif text and name in _SERVICES:
            program, *arguments = _SERVICES[name]
            start = schedules.systemd_words(command(program, config, *arguments))
            plan.write(_drop_in(root, name), _override(text, start, user))
    has_changed = len(plan.changes) > before
    if has_changed:
        _systemctl(plan, root, ["daemon-reload"])
    linked, active = _linked(root), _active(root)
    if new := [unit for unit in units if unit not in linked]:
        _systemctl(plan, root, ["enable", "--now", *new], ["disable", "--now", *new])
    stopped = [unit for unit in units if unit in linked and unit not in active]
    if stopped and is_running(root):
        _systemctl(plan, root, ["start", *stopped], ["stop", *stopped])
    if has_changed and _AGENT in active:
        _systemctl(plan, root, ["try-restart", _AGENT])


def disable(plan: Plan, root: Path) -> None:
    """Stop the units, and remove the files that `enable` wrote. Any others stay, disabled."""
    found = _linked(root) | _active(root)
    if units := [unit for unit in _STARTED if unit in found]:
        _systemctl(plan, root, ["disable", "--now", *units], ["enable", "--now", *units])
    before = len(plan.changes)
    for name in (*_SERVICES, *TIMERS, REFRESH_TIMER):
        for path in (root / _LOCAL / name, _drop_in(root, name)):
            if path.is_file() and (plan.read(path) or "").startswith(_MARK):
                plan.write(path, None)
    if len(plan.changes) > before:
        _systemctl(plan, root, ["daemon-reload"])


def _linked(root: Path) -> set[str]:
    return {name for wants in (root / _LOCAL).glob("*.wants") for name in os.listdir(wants)}


def _active(root: Path) -> set[str]:
    """Our units that are running, which a link neither proves nor rules out."""
    active = set()
    for unit in _STARTED if is_running(root) else ():
        with suppress(OSError):
            _run(["is-active", "--quiet", unit])
            active.add(unit)
    return active


def _drop_in(root: Path, name: str) -> Path:
    return root / _LOCAL / f"{name}.d" / "arc-perflog.conf"


def _override(unit: str, start: str, user: str) -> str | None:
    """A drop-in that has `unit` run this command as this user, or `None` if it does already."""
    settings = dict(re.findall(r"^(\w+)=(.*)", unit, re.M))
    options = re.findall(r" --(?:sample|publish)-every[ =]\S+", settings.get("ExecStart", ""))
    start += "".join(options)
    if (settings.get("ExecStart"), settings.get("User", "root")) == (start, user):
        return None
    return f"{_MARK}[Service]\nExecStart=\nExecStart={start}\nUser={user}\n"


def _systemctl(plan: Plan, root: Path, words: list[str], opposite: list[str] | None = None) -> None:
    if not is_running(root):  # In an image that is being built, systemctl can only make links.
        if opposite is None:
            return
        words, opposite = ([word for word in each if word != "--now"] for each in (words, opposite))

    def take_back() -> None:
        with suppress(OSError):  # The failure that led here is the one to report.
            _run(opposite or [])

    def act(undo: ExitStack) -> None:
        if opposite:
            undo.callback(take_back)
        _run(words)

    plan.add(f"run systemctl {' '.join(words)}", act)


def _run(words: list[str]) -> None:
    try:
        subprocess.run(
            ["systemctl", *words],
            check=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SYSTEMCTL_SECONDS,
        )
    except subprocess.CalledProcessError as error:
        raise OSError(os.fsdecode(error.stderr).strip() or "it failed") from error
    except subprocess.TimeoutExpired as error:
        raise OSError(f"no answer in {_SYSTEMCTL_SECONDS} s") from error
