"""Which arc.conf the agent follows."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from perflog.internal.config.load import Config, read_config

#: Where A-REX's hook notes the original's path. Without the hook, we look where ARC looks.
_ORIGIN_BLOCK = "custom:perflog-origin"

_log = logging.getLogger(__name__)


def file_to_follow(path: Path | None) -> Path | None:
    """`path`, unless it is A-REX's copy of arc.conf. Then the file that the copy was made from.

    A-REX gives its helpers that copy as `%F`. It is written once, when A-REX starts, so an agent
    that followed it would go on sending after the administrator had switched reporting off.
    """
    given = read_config(path, local=False)
    if origin := given.arc.value("path", _ORIGIN_BLOCK):
        return Path(origin)
    if given.path is None or not _is_same(given.path, _copy_of(given)):
        return path
    environ = dict(os.environ)
    if _is_same(given.path, Path(environ.get("ARC_CONFIG", ""))):
        del environ["ARC_CONFIG"]
    original = read_config(None, local=False, environ=environ)
    # An original that cannot be read is followed too: the agent then says so, and stays off.
    is_unreadable = bool(original.problems) and not original.arc.blocks
    if is_unreadable or (
        "arex" in original.arc.blocks and _is_same(given.path, _copy_of(original))
    ):
        return original.path
    _log.warning(
        "cannot find the arc.conf that %s was copied from, so the switch takes effect only when "
        "A-REX restarts; put that file's path in place of %%F in the helper line",
        given.path,
    )
    return path


def _copy_of(config: Config) -> Path:
    """Where A-REX's start script puts the copy: beside the pid file."""
    pidfile = config.arc.value("pidfile", "arex") or "/run/arched-arex.pid"
    return Path(f"{os.path.splitext(pidfile)[0]}.cfg")


def _is_same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
