"""The rules for the file systems under ARC's directories: space, inodes and hung mounts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from perflog.internal.records.units import part_of, readable
from perflog.internal.vitals.forecast import Forecast
from perflog.internal.vitals.samples import GIB, MINUTE, Samples, Trace
from perflog.internal.vitals.watch import Limits, Sign, Trouble, rank, scarcity
from perflog.internal.words import duration

#: A directory of an earlier role names a file system that several share.
_ROLES = ("session", "control", "cache", "perflog")
#: Each is compared with each, and a real site has a dozen.
_MAX_DIRECTORIES = 100
#: Jobs fill and empty these.
_BUSY_ROLES = frozenset({"session", "cache"})


class _Resource(NamedTuple):
    name: str
    free: str
    used: str
    unit: str
    #: A share alone would wake someone for a petabyte with ten terabytes left.
    limits: Limits


def _limits(small: float, medium: float, large: float) -> Limits:
    return (
        ("critical", 0.001, math.inf),
        ("critical", 0.01, medium),
        ("warning", 0.02, large),
        ("warning", 0.05, small),
        ("notice", 0.03, math.inf),
    )


_SPACE = _Resource("space", "diskfree", "diskused", "B", _limits(2 * GIB, 100 * GIB, 1024 * GIB))
_INODES = _Resource("inodes", "inodesfree", "inodesused", "count", _limits(2e4, 1e6, 1e7))

#: Release 0.2.0 does not record `cachesize`, so its caches are taken to be cleaned at this share.
_ASSUMED_CACHE_LIMIT = 0.96
#: The probes of two directories run a moment apart, in which a file system changes by less.
_SAME_SHARE = 0.002

#: A look at a directory takes milliseconds, and the sampler gives up after ten seconds.
_SLOW_SECONDS, _HUNG_SECONDS = 1, 9
#: So many of the last readings must be slow.
_MIN_SLOW, _OF_READINGS = 3, 5


class _Directory(NamedTuple):
    path: str
    #: The roles of all the directories on its file system.
    roles: tuple[str, ...]
    #: The directories on its file system. The first stands for them all.
    fellows: tuple[str, ...]

    @property
    def is_spare(self) -> bool:
        return self.path != self.fellows[0]

    @property
    def figures(self) -> dict[str, str]:
        others = ", ".join(path for path in self.fellows if path != self.path)
        return {"role": ", ".join(self.roles), **({"others": others} if others else {})}


def disks(samples: Samples) -> Iterator[Sign]:
    """Each file system is watched once, however many of ARC's directories it holds."""
    for directory in _directories(samples):
        place = {"path": directory.path}
        for resource in (_SPACE, _INODES):
            if free := samples.latest(resource.free, **place):
                assess = _shortage(samples, directory, resource, free)
                yield Sign("full", free.metric, place, free.times, assess, 3, directory.is_spare)
        if latency := samples.latest("fslatency", **place):
            assess = partial(_slowness, directory, latency)
            yield Sign("hung", "fslatency", place, latency.times, assess, 2, directory.is_spare)


def _directories(samples: Samples) -> Iterator[_Directory]:
    roles: dict[str, set[str]] = {}
    last_seen: dict[str, float] = {}
    for metric in ("diskfree", "inodesfree", "fslatency"):
        for trace in samples.named(metric):
            if path := trace.params.get("path"):
                roles.setdefault(path, set()).add(trace.params.get("role", ""))
                last_seen[path] = max(last_seen.get(path, 0), trace.times[-1])

    def precedence(path: str) -> tuple[list[bool], str]:
        return [role not in roles[path] for role in _ROLES], path

    paths = sorted(roles, key=precedence)[:_MAX_DIRECTORIES]
    rooms = {path: _room(samples, path) for path in paths}
    groups: list[list[str]] = []
    for path in paths:
        # A directory that is no longer sampled cannot stand for one that is.
        current = (each for each in groups if last_seen[each[0]] > last_seen[path] - 10 * MINUTE)
        if group := next((each for each in current if _are_one(rooms[each[0]], rooms[path])), None):
            group.append(path)
        else:
            groups.append([path])
    for group in groups:
        shared = tuple(role for role in _ROLES if any(role in roles[path] for path in group))
        yield from (_Directory(path, shared, tuple(group)) for path in group)


def _room(samples: Samples, path: str) -> list[Trace]:
    """The free and the used space under a directory."""
    return [each for name in ("diskfree", "diskused") if (each := samples.latest(name, path=path))]


def _are_one(room: list[Trace], other: list[Trace]) -> bool:
    """Whether two directories share a file system. They do if they have had the same room."""
    if not room or len(room) != len(other):
        return False
    times, is_compared = other[0].times, False
    for time in times[:: -max(len(times) // 8, 1)]:
        ours, theirs = (
            [v for each in side if (v := each.near(time)) is not None] for side in (room, other)
        )
        if len(ours) == len(theirs) == len(room):
            if max(abs(one - two) for one, two in zip(ours, theirs)) > _SAME_SHARE * sum(ours):
                return False
            is_compared = True
    return is_compared


def _shortage(
    samples: Samples, directory: _Directory, resource: _Resource, free: Trace
) -> Callable[[int, float], Trouble | None]:
    used = samples.reader(resource.used, path=directory.path)
    forecast = Forecast(samples, free, is_busy=not _BUSY_ROLES.isdisjoint(directory.roles))
    cache_limits = [
        trace.near
        for trace in samples.named("cachelimit")
        if trace.params.get("path") in directory.fellows
    ]
    largest = max(free.values)  # It stands for the size where a sample lacks what is used.

    def is_left_to_cleaner(time: float, share_used: float) -> bool:
        """The cleaner runs every few minutes, so a cache may go halfway from its limit to full."""
        if resource is not _SPACE or "cache" not in directory.roles:
            return False
        assumed = _ASSUMED_CACHE_LIMIT if directory.roles == ("cache",) else 1
        limit = min(filter(None, (each(time) for each in cache_limits)), default=assumed)
        return limit < 1 and share_used < (1 + limit) / 2

    def assess(index: int, ease: float) -> Trouble | None:
        time, left = free.times[index], free.values[index]
        taken = used(time)
        total = None if taken is None else left + taken
        size = max(largest if total is None else total, 1)
        if is_left_to_cleaner(time, 1 - left / ease / size):
            return None
        severity = scarcity(resource.limits, left, size, ease)
        ahead = None if severity == "critical" else forecast.at(index, size, ease)
        if not (severity or ahead):
            return None
        figures = {"what": resource.name, "left": part_of(left, total, resource.unit)}
        figures.update(directory.figures)
        found = []
        if ahead:
            eta = {"how": "filling", "eta": duration(ahead.seconds)}
            found.append(Trouble(ahead.severity, {**figures, **eta}))
        if severity:
            how = "full" if severity == "critical" else "nearly full"
            found.append(Trouble(severity, {**figures, "how": how}))
        return min(found, key=rank)

    return assess


def _slowness(directory: _Directory, latency: Trace, index: int, ease: float) -> Trouble | None:
    seconds = latency.values[index]
    if seconds * ease < _SLOW_SECONDS:
        return None
    figures = {**directory.figures, "took": readable(seconds, "s")}
    if seconds >= _HUNG_SECONDS:
        return Trouble("critical", {**figures, "how": "hung"}, is_sure=False)
    recent = range(max(index + 1 - _OF_READINGS, 0), index + 1)
    slow = [each for each in recent if latency.values[each] * ease >= _SLOW_SECONDS]
    if len(slow) < min(_MIN_SLOW, len(recent)):
        return None
    return Trouble("warning", {**figures, "how": "slow"}, since=latency.times[slow[0]])
