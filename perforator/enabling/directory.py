"""The perflog directory, which must belong to the user that A-REX runs as."""

from __future__ import annotations

import errno
import os
import pwd
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from perflog.internal.config.fields import DEFAULT_DIRECTORY
from perflog.internal.config.load import Config
from perflog.internal.errors import UsageError
from perflog.internal.files.directory import SUFFIX, VERSION_FILE, opened_directory
from perforator import old_logs
from perforator.enabling.installation import owner_of
from perforator.enabling.plan import Plan, make_directories

#: The files that ARC's writers and ours append to once reporting is on.
_APPENDED_TO = {
    name + SUFFIX for name in ("arex", "backends", "data", "infosys", "submission", "sysinfo")
}
#: The last three are the local store's.
_OWN_NAMES = ("spool", VERSION_FILE, "cache", "decisions.jsonl", "notified.json")


def provide_directory(plan: Plan, config: Config) -> pwd.struct_passwd:
    """Plan to create the directory or to give it to A-REX's user. Return its owner."""
    path, user = config.directory, _arex_user(config)
    if not os.path.lexists(path):
        plan.add(f"create {path}, for {user.pw_name}", lambda undo: _create(path, user, undo))
        return user
    with opened_directory(path):  # This refuses a directory that others can write to.
        owner = owner_of(path)
    if user.pw_uid in (0, owner.pw_uid):
        return owner
    # Root must not walk a tree that another user can change, nor give away others' files.
    if owner.pw_uid != 0 or not all(map(_is_ours, os.listdir(path))):
        raise UsageError(
            f"A-REX runs as {user.pw_name}, but {path} belongs to {owner.pw_name}; "
            "chown it with its files, or set perflogdir to a new directory"
        )
    plan.add(f"give {path} and its files to {user.pw_name}", lambda undo: _give(path, user, undo))
    return user


def leave_old_logs(plan: Plan, config: Config) -> None:
    """Plan to note the site's old logs, and to rename those that would gain new lines."""
    if config.enabled and old_logs.is_begun(config):
        return
    note_old_logs(plan, config, "which logs were there before reporting was on")
    for path, status in old_logs.old_logs(config).items():
        if path.name in _APPENDED_TO:
            stamp = time.strftime("%Y%m%d%H%M%S", time.localtime(status.st_mtime))
            kept = path.with_name(f"{path.name}-{stamp}")
            plan.add(f"rename the old log {path} to {kept.name}", partial(_rename, path, kept))


def note_old_logs(plan: Plan, config: Config, subject: str) -> None:
    note = config.directory / old_logs.NOTE

    def act(undo: ExitStack) -> None:
        if not os.path.lexists(note):
            undo.callback(note.unlink, missing_ok=True)
        old_logs.write_note(config.directory, old_logs.old_times(config))

    plan.add(f"note in {note} {subject}", act)


def _rename(path: Path, target: Path, undo: ExitStack) -> None:
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, "that name is taken")
    path.rename(target)
    undo.callback(target.rename, path)


def _arex_user(config: Config) -> pwd.struct_passwd:
    name = (config.arc.value("user", "arex", "grid-manager") or "root").partition(":")[0]
    try:
        return pwd.getpwnam(name)
    except KeyError:
        raise UsageError(f"{config.path}: A-REX's user {name} does not exist") from None


def _is_ours(name: str) -> bool:
    return SUFFIX in name or name in _OWN_NAMES or name.startswith(".")


def _create(path: Path, user: pwd.struct_passwd, undo: ExitStack) -> None:
    for made in make_directories(path, undo):
        # A-REX's start script gives it its log directory only if that is still missing.
        if made in (path, DEFAULT_DIRECTORY.parent):
            os.chown(made, user.pw_uid, user.pw_gid)
    path.chmod(0o750)


def _give(path: Path, user: pwd.struct_passwd, undo: ExitStack) -> None:
    """Each directory goes after its files, so the user can change nothing that is yet to go."""
    top = Path(os.path.realpath(path))
    # A file with a second name may be someone else's.
    paths = [each for each in top.rglob("*") if each.is_dir() or each.lstat().st_nlink == 1]
    for each in [*sorted(paths, reverse=True), top]:
        former = each.lstat().st_uid
        os.lchown(each, user.pw_uid, -1)
        undo.callback(os.lchown, each, former, -1)
