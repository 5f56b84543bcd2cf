"""Removing the mirrors that `arc-arex.sh` builds. An A-REX that loses its own can submit no job.

The packages run this module when they are removed.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import psutil

MIRRORS = "var/spool/arc-perflog"


def is_in_use(mirrors: Path) -> bool:
    """Whether A-REX, or a script that it started, runs from a mirror or may do so."""
    for process in psutil.process_iter(["name", "environ", "status"]):
        name, environ, status = (process.info[key] for key in ("name", "environ", "status"))
        if environ is None:  # We may not read it.
            if name == "arched" and status != psutil.STATUS_ZOMBIE:
                return True
        elif Path(environ.get("ARC_LOCATION", "")).parent == mirrors:
            return True
    return False


def remove_if_unused(mirrors: Path) -> None:
    if os.path.exists(mirrors) and not is_in_use(mirrors):
        shutil.rmtree(mirrors)  # This follows none of the links to ARC's files.


if __name__ == "__main__":
    remove_if_unused(Path("/", MIRRORS))
