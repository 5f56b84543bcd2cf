"""Space, inodes and file system type under each of ARC's directories."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from pathlib import PurePath

import psutil

from perflog.internal.config.load import Config
from systemdata.probe import Context, NoDataError, Probe, Value

_METRICS = ("diskfree", "diskused", "inodesfree", "inodesused", "filesystem")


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
        Probe("disk", _METRICS, partial(_measure, path, roles[path]), path=path) for path in roles
    ]


def _measure(path: str, roles: list[str], context: Context) -> Iterator[Value]:
    try:
        usage = os.statvfs(path)
    except FileNotFoundError:
        raise NoDataError(f"{path} does not exist") from None
    facts = _file_system(path)
    for role in roles:
        params = {"role": role, "path": path}
        # A file system that sets no limit, as btrfs for inodes, reports a total of zero.
        if usage.f_blocks:
            yield Value("diskfree", usage.f_bavail * usage.f_frsize, "B", params)
            yield Value("diskused", (usage.f_blocks - usage.f_bfree) * usage.f_frsize, "B", params)
        if usage.f_files:
            yield Value("inodesfree", usage.f_favail, "count", params)
            yield Value("inodesused", usage.f_files - usage.f_ffree, "count", params)
        if facts:
            yield Value("filesystem", 1, "count", {**params, **facts})


def _file_system(path: str) -> dict[str, str]:
    # Of two mounts at one place, such as autofs and the NFS over it, the later one is in use.
    types = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    real = PurePath(os.path.realpath(path))
    for place in map(str, (real, *real.parents)):
        if place in types:
            return {"type": types[place], "mountpoint": place}
    return {}
