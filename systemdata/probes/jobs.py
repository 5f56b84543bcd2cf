"""What applications say in their job files. Any user can make such a file, and root reads it."""

from __future__ import annotations

import hashlib
import os
import stat
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from perflog.internal.config.load import Config
from perflog.internal.files.directory import closing_descriptor
from perflog.internal.jobfiles import files, records, toml
from perflog.internal.jobfiles.records import Fact
from systemdata.counters import uptime
from systemdata.probe import Context, NoDataError, Probe, ProbeError, Value

METRICS = ("jobconfig", "jobprogress", "jobenv", "jobstall", "jobfinished", "jobblob", "joberror")

_MAX_ENTRIES = 200_000
_MAX_JOBS_PER_USER = 512
#: One sample records this much of a user's changed files. The rest wait for the next sample.
_MAX_BYTES_PER_USER = 512 * 1024
_ABANDONED_SECONDS = 7 * 86400
#: The probe stops this early. After a timeout it would keep no state, and record files again.
_SPARE_SECONDS = 5


class _Job(NamedTuple):
    """The files that one user has under one job id, by kind."""

    stem: str
    uid: int
    files: dict[str, os.stat_result]

    @property
    def params(self) -> dict[str, str]:
        return {"jobid": unquote(self.stem), "uid": str(self.uid)}

    @property
    def names(self) -> list[str]:
        return [f"{self.stem}.{kind}" for kind in self.files]


def probes(config: Config, finishing: str | None = None) -> list[Probe]:
    """One probe for each job directory. With `finishing`, a file stem, only that job is sampled."""
    directories = () if config.jobmon_mode == "off" else config.jobmon_dirs
    return [
        Probe(
            "jobs",
            METRICS,
            partial(_measure, path, finishing),
            timeout=30,
            path=str(path),
            records_once=True,
        )
        for path in directories
    ]


def remove_job(path: Path, stem: str) -> None:
    """Remove a finished job's files."""
    with _opened(path) as directory:
        _remove(directory, [f"{stem}.{kind}" for kind in (*files.KINDS, *files.SCRATCH)])


def _measure(path: Path, finishing: str | None, context: Context) -> Iterator[Value]:
    with _opened(path) as directory:
        reader = _Reader(directory, context)
        facts = reader.finish(finishing) if finishing else reader.sample()
        for fact in facts:
            yield Value(fact.metric, fact.value, fact.unit, fact.params, records.SYSTEM)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    try:
        directory = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except FileNotFoundError:
        raise NoDataError("no job has made the directory") from None
    except NotADirectoryError:
        raise ProbeError("not a directory; a link is not followed") from None
    with closing_descriptor(directory):
        yield directory


class _Reader:
    """One pass over one directory.

    The state has four items for each file: its digest; when that last changed; the file's
    modification time when it was last read; and the wall clock and the uptime when the change was
    seen. Time since then is measured by the uptime, so that a step of the clock ends no job.
    """

    def __init__(self, directory: int, context: Context) -> None:
        self._directory = directory
        self._context = context
        self._known = context.state
        self._now = [time.time(), uptime()]
        self._bytes_read: Counter[int] = Counter()
        blobs = context.config.jobmon_mode == "blob"
        self._convert = (lambda *file: [records.as_blob(*file)]) if blobs else records.as_facts

    def sample(self) -> Iterator[Fact]:
        with os.scandir(self._directory) as entries:
            names = [entry.name for entry in islice(entries, _MAX_ENTRIES + 1)]
        for name in self._known.keys() - set(names):
            del self._known[name]
        by_user = defaultdict(list)
        for job in sorted(self._jobs(names), key=self._place_in_queue):
            if self._is_abandoned(job):
                _remove(self._directory, job.names)
            else:
                by_user[job.uid].append(job)
        for uid, jobs in by_user.items():
            if len(jobs) > _MAX_JOBS_PER_USER:
                reason = f"only {_MAX_JOBS_PER_USER} of this user's {len(jobs)} jobs are sampled"
                yield Fact("joberror", {"uid": str(uid), "reason": reason})
        # Users take turns, so that one with many or slow files holds nobody else up.
        turns = islice(zip_longest(*by_user.values()), _MAX_JOBS_PER_USER)
        for job in filter(None, chain.from_iterable(turns)):
            if self._context.time_left() < _SPARE_SECONDS:
                yield Fact("joberror", {"reason": "out of time; the rest wait for the next sample"})
                break
            if self._bytes_read[job.uid] < _MAX_BYTES_PER_USER:
                yield from self._changes(job)
                yield from self._stall(job)
        if len(names) > _MAX_ENTRIES:
            reason = f"only the first {_MAX_ENTRIES} files in the directory are sampled"
            yield Fact("joberror", {"reason": reason})

    def finish(self, stem: str) -> Iterator[Fact]:
        for job in self._jobs([f"{stem}.{kind}" for kind in files.KINDS]):
            yield from self._changes(job)
            yield Fact("jobfinished", job.params)
            for name in job.names:
                self._known.pop(name, None)

    def _jobs(self, names: list[str]) -> list[_Job]:
        jobs: dict[tuple[str, int], _Job] = {}
        for name in names:
            stem, _, kind = name.rpartition(".")
            if stem and kind in (*files.KINDS, *files.SCRATCH):
                with suppress(FileNotFoundError):
                    status = os.lstat(name, dir_fd=self._directory)
                    owner = stem, status.st_uid
                    jobs.setdefault(owner, _Job(*owner, {})).files[kind] = status
        return list(jobs.values())

    def _place_in_queue(self, job: _Job) -> tuple[bool, float]:
        """Modified jobs come first, by how long they have waited. Then the rest, newest first."""
        read = [self._known[name][2] if name in self._known else 0 for name in job.names]
        unchanged = read == list(map(_modified, job.files.values()))
        return unchanged, -max(read) if unchanged else max(read)

    def _is_abandoned(self, job: _Job) -> bool:
        # Only what an earlier run has recorded may go, so `systemdata --print` removes nothing.
        if not all(name in self._known for name in job.names):
            return False
        ages = [time.time() - _modified(status) for status in job.files.values()]
        return min(*ages, *map(self._since_seen, job.names)) > _ABANDONED_SECONDS

    def _since_seen(self, name: str) -> float:
        """Seconds since this probe saw the file change."""
        wall, since_boot = self._known[name][3]
        elapsed: float = uptime() - since_boot
        return elapsed if elapsed >= 0 else time.time() - float(wall)  # The host has rebooted.

    def _changes(self, job: _Job) -> Iterator[Fact]:
        for name, (kind, status) in zip(job.names, job.files.items()):
            try:
                content = b"" if kind in files.SCRATCH else self._read(name, status)
                digest, reason = hashlib.sha256(content).hexdigest()[:32], None
            except FileNotFoundError:
                continue
            except OSError as error:
                content, digest, reason = b"", str(error), error.strerror or str(error)
            if self._known.get(name, [None])[0] == digest:
                self._known[name][2] = _modified(status)
                continue
            self._known[name] = [digest, _modified(status), _modified(status), self._now]
            self._bytes_read[job.uid] += len(content)
            if reason:
                yield Fact("joberror", {**job.params, "kind": kind, "reason": reason})
            elif content:
                yield from self._convert(kind, content, job.params)

    def _stall(self, job: _Job) -> Iterator[Fact]:
        name = f"{job.stem}.progress"
        if (
            name in self._known
            and "progress" in job.files
            and stat.S_ISREG(job.files["progress"].st_mode)
        ):
            _, changed, _, (seen, _) = self._known[name]
            stall = max(0, seen - changed) + max(0, self._since_seen(name))
            yield Fact("jobstall", job.params, stall, "s")

    def _read(self, name: str, listed: os.stat_result) -> bytes:
        if not stat.S_ISREG(listed.st_mode):
            raise OSError("not a regular file")
        with open(files.open_job_file(name, os.O_RDONLY, self._directory), "rb") as file:
            if os.fstat(file.fileno()).st_uid != listed.st_uid:
                raise OSError("its owner changed while it was read")
            content = file.read(toml.MAX_FILE + 1)
        if len(content) > toml.MAX_FILE:
            raise OSError(f"larger than {toml.MAX_FILE} bytes")
        return content


def _modified(status: os.stat_result) -> float:
    return min(status.st_mtime, status.st_ctime)  # An owner can set mtime in the future.


def _remove(directory: int, names: list[str]) -> None:
    for name in names:
        with suppress(FileNotFoundError, IsADirectoryError, PermissionError):
            os.unlink(name, dir_fd=directory)
