"""The memory limits that Linux's control groups set, in version 1 or 2."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath


def memory_limits(process: Path, root: Path = Path("/sys/fs/cgroup")) -> Iterator[int]:
    """The limit in bytes of each group that holds a process, given its directory in /proc."""
    try:
        lines = (process / "cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            top, name = root, "memory.max"
        elif "memory" in controllers.split(","):
            top, name = root / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePath(path.lstrip("/"))
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # Without a limit, the file is missing or `max`.
                yield int((top / level / name).read_text())
