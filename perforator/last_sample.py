"""What the newest sample on this host says of its own probes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError
from perflog.internal.reading.stream import read
from perflog.internal.records.record import Record
from perforator.spool import Spool

#: The probes of one sample end within this time of each other.
_SAMPLE_LENGTH = timedelta(minutes=4)
#: A rotation can split a sample, and other records can fill a file in between.
_FILES = 3


def probe_timings(config: Config) -> list[Record]:
    """The last `probetiming` of each probe that took part in the newest sample."""
    timings = [record for record in _recent_samples(config) if record.metric == "probetiming"]
    latest = {(each.params.get("probe"), each.params.get("path")): each for each in timings}
    return [each for each in latest.values() if abs(timings[-1].time - each.time) < _SAMPLE_LENGTH]


def _recent_samples(config: Config) -> Iterator[Record]:
    rotated = [file for file in Spool(config.directory).files() if file.name.startswith("sysinfo-")]
    with suppress(FileNotFoundError):  # A publisher may be compressing one.
        rotated.sort(key=lambda file: file.modified)
    for path in (*(file.path for file in rotated[-_FILES:]), config.directory / "sysinfo.perflog"):
        if path.is_file():
            with suppress(FileNotFoundError, PerflogError):
                yield from read(path, timezone=config.timezone, on_rejected=lambda _: None)
