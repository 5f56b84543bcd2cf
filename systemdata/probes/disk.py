"""Latency, space, inodes and file system type under each of ARC's directories."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath

import psutil

from perflog.internal.config.load import Config
from systemdata.probe import Context, NoDataError, Probe, Value

_METRICS = (
    *("fslatency", "diskfree", "diskused", "inodesfree", "inodesused"),
    *("filesystem", "cachelimit"),
)


def probes(config: Config) -> list[Probe]:
    """One probe for each directory, so that a dead mount costs only its own values."""
    roles: dict[str, list[str]] = {}
    for role, directories in (
        ("control", [config.controldir] if config.controldir else []),
        ("session", config.sessiondirs),
        ("cache", config.cachedirs),
        ("perflog", [config.directory]),
    ):
        for directory in dict.fromkeys(directories):
            roles.setdefault(str(directory), []).append(role)
    return [
        Probe(
            "disk",
            _METRICS,
            partial(_measure, path, roles[path]),
            path=path,
            on_timeout=partial(_latency, path, roles[path]),
        )
        for path in roles
    ]


def _measure(path: str, roles: list[str], context: Context) -> Iterator[Value]:
    started = time.perf_counter()
    try:
        usage = os.statvfs(path)
    except FileNotFoundError:
        raise NoDataError(f"{path} does not exist") from None
    # No cache knows a new name, so a network file system must ask its server. Nothing is written.
    with suppress(FileNotFoundError, PermissionError):
        os.lstat(f"{path}/.perflog-{os.urandom(8).hex()}")
    yield from _latency(path, roles, time.perf_counter() - started)
    facts = _file_system(path)
    for role in roles:
        params = {"role": role, "path": path}
        if _is_measured(usage.f_blocks, usage.f_bfree, usage.f_bavail):
            yield Value("diskfree", usage.f_bavail * usage.f_frsize, "B", params)
            yield Value("diskused", (usage.f_blocks - usage.f_bfree) * usage.f_frsize, "B", params)
        if _is_measured(usage.f_files, usage.f_ffree, usage.f_favail):
            yield Value("inodesfree", usage.f_favail, "count", params)
            yield Value("inodesused", usage.f_files - usage.f_ffree, "count", params)
        if facts:
            yield Value("filesystem", 1, "count", {**params, **facts})
        if role == "cache":
            yield Value("cachelimit", _cache_limit(context.config), "ratio", params)


def _cache_limit(config: Config) -> float:
    """The share of the file system at which ARC's cleaner starts to delete. It is 1 for never."""
    blocks = "arex/cache/cleaner", "grid-manager"
    high = re.match(r"[0-9]{1,2}(?=\s|$)", config.arc.value("cachesize", *blocks) or "")
    # Such a cleaner counts only the cache's own files, and lets others fill the rest.
    counts_own = config.arc.value("calculatesize", *blocks) == "cachedir"
    return int(high[0]) / 100 if high and not counts_own else 1


def _latency(path: str, roles: list[str], seconds: float) -> list[Value]:
    return [Value("fslatency", seconds, "s", {"role": role, "path": path}) for role in roles]


def _is_measured(total: int, *free: int) -> bool:
    """A file system without a limit gives a total of 0, and one that cannot tell gives -1."""
    return total > 0 and all(0 <= count <= total for count in free)


def _file_system(path: str) -> dict[str, str]:
    # Of two mounts at one place, such as autofs and the NFS over it, the later one is in use.
    types = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    real = PurePath(os.path.realpath(path))
    for place in map(str, (real, *real.parents)):
        if place in types:
            return {"type": types[place], "mountpoint": place}
    return {}
