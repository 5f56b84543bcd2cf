"""The samples of the last days that are still on this host."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from perflog.internal.compression import CORRUPT, unpacked
from perflog.internal.config.load import Config
from perflog.internal.files.bundles import PREFIX as BUNDLE_PREFIX
from perflog.internal.files.directory import open_regular
from perflog.internal.reading.parser import Parser
from perflog.internal.records.record import Record
from perflog.internal.times import find_zone
from perflog.internal.vitals.samples import DAY, HOUR, METRICS
from perforator.spool import Spool

#: The probes of one sample end within this time of each other.
_SAMPLE_LENGTH = timedelta(minutes=4)
#: A rotation can split a sample, and other records can fill a file in between.
_FILES_OF_A_SAMPLE = 3
#: How far the rules look back for a trend, and for what is usual.
RECENT_SECONDS, PAST_SECONDS = DAY, 4 * DAY + HOUR
#: Of a file that nothing rotates, only so many of the last lines that matter are parsed.
_MAX_LINES = 50_000

_VITAL = re.compile(rf", (?:{'|'.join(METRICS)}), ".encode())
_TIMING = re.compile(rb", probetiming, ")


def probe_timings(config: Config) -> list[Record]:
    """The last `probetiming` of each probe that took part in the newest sample."""
    timings = list(_records(config, _files(config, "sysinfo-")[-_FILES_OF_A_SAMPLE - 1 :], _TIMING))
    latest = {(each.params.get("probe"), each.params.get("path")): each for each in timings}
    return [each for each in latest.values() if abs(timings[-1].time - each.time) < _SAMPLE_LENGTH]


def vital_records(config: Config, seconds: float) -> Iterator[Record]:
    """What the rules read, from the files of the last so many seconds of sampling."""
    files = _files(config, "sysinfo-", BUNDLE_PREFIX)
    recent = [(modified, path) for modified, path in files if modified > files[-1][0] - seconds]
    return _records(config, recent, _VITAL)


def _files(config: Config, *prefixes: str) -> list[tuple[float, Path]]:
    """The spool's files whose names start so, oldest first, and then the live one, with times."""
    files = []
    for file in Spool(config.directory).files():
        if file.name.startswith(prefixes):
            with suppress(FileNotFoundError):  # A publisher may be compressing one.
                files.append((file.modified, file.path))
    live = config.directory / "sysinfo.perflog"
    files.sort()
    with suppress(FileNotFoundError):
        files.append((live.stat().st_mtime, live))
    return files


def _records(
    config: Config, files: list[tuple[float, Path]], wanted: re.Pattern[bytes]
) -> Iterator[Record]:
    lines: deque[bytes] = deque(maxlen=_MAX_LINES)
    for _, path in files:
        if path.is_file() and not path.is_symlink():
            with (
                suppress(FileNotFoundError),
                open(open_regular(path), "rb") as file,
                suppress(*CORRUPT),
            ):
                lines += (
                    line for line in filter(wanted.search, unpacked(file)) if line.endswith(b"\n")
                )
    items = Parser(find_zone(config.timezone), None).feed(b"".join(lines))
    return (item for item in items if isinstance(item, Record) and item.system == "sysinfo")
