"""The whole plans of `enable` and `disable`. `root` is where a test keeps its own /etc."""

from __future__ import annotations

import os
import pwd
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from perflog.internal.config.fields import OPTIONS
from perflog.internal.config.load import Config
from perflog.internal.errors import UsageError
from perflog.internal.files.directory import group_id
from perforator.checks.configuration import refused_by_arc, stray_options
from perforator.enabling.directory import leave_old_logs, note_old_logs, provide_directory
from perforator.enabling.hook import add_hook, remove_hook
from perforator.enabling.installation import SYSTEM_ARCCONF
from perforator.enabling.mirror import MIRRORS, is_in_use, remove_if_unused
from perforator.enabling.plan import Plan
from perforator.enabling.schedule import add_schedule, remove_schedule
from perforator.enabling.switch import SWITCH, switch_off, switch_on


class Enabling(NamedTuple):
    plan: Plan
    #: The configuration with the file and the store that it will have.
    config: Config
    owner: pwd.struct_passwd
    scheduler: str


def plan_enabling(
    config: Config, url: str | None, root: Path = Path("/"), mail: str | None = None
) -> Enabling:
    """Work out what to change. Whatever would make that fail or do harm is refused here."""
    after, changed = config, {}
    if url is not None:
        after = replace(after, url=_parsed("url", url))
        changed["perflog_url"] = after.url or ""
    if mail is not None:
        after = replace(after, mail=_parsed("mail", mail))
        changed["perflog_mail"] = " ".join(after.mail) or "none"
    replaced = [SWITCH, *changed]
    problems = [text for text in config.problems if not any(f": {o}" in text for o in replaced)]
    # A mistyped perflog_keep_days, once scheduled, would delete records that were meant to stay.
    problems += [*config.arc.unreadable, *stray_options(config), *refused_by_arc(config)]
    if problems:
        raise UsageError("; ".join(problems))
    group_id(config)

    plan, path = Plan(), _arcconf(config, root)
    owner = provide_directory(plan, config)
    leave_old_logs(plan, config)
    if "arex" in config.arc.blocks:
        add_hook(plan, root)
    if after.url == config.url:
        changed.pop("perflog_url", None)
    switch_on(plan, config, path, changed)
    scheduler = add_schedule(plan, config, path, root, owner.pw_name)
    return Enabling(plan, replace(after, path=path, problems=()), owner, scheduler)


def _parsed(name: str, text: str) -> Any:
    try:
        return OPTIONS[f"perflog_{name}"][1](text)
    except ValueError as error:
        raise UsageError(f"--{name} {error}") from None


def plan_disabling(config: Config, root: Path = Path("/")) -> Plan:
    """Work out what to change. A bad setting does not stand in the way of switching off."""
    if config.problems and not config.arc.blocks:
        raise UsageError(config.problems[0])
    plan, path = Plan(), _arcconf(config, root)
    switch_off(plan, path)
    remove_schedule(plan, path, root)
    remove_hook(plan, root)
    if config.enabled and os.access(config.directory, os.W_OK):
        note_old_logs(plan, config, "when reporting went off")
    if (mirrors := root / MIRRORS).exists() and not is_in_use(mirrors):
        plan.add(f"remove {mirrors}, which no A-REX uses", lambda undo: remove_if_unused(mirrors))
    return plan


def _arcconf(config: Config, root: Path) -> Path:
    return Path(os.path.abspath(config.path or root / SYSTEM_ARCCONF.lstrip("/")))
