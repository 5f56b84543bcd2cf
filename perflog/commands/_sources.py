"""What `show` and `summary` read: the files that were named, or all of this host's."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO

import click

from perflog.internal.cli.program import configuration, say, warn
from perflog.internal.cli.progress import ProgressLine
from perflog.internal.config.load import read_config
from perflog.internal.errors import PerflogError, describe
from perflog.internal.files.names import local_files
from perflog.internal.query.filter import matcher, parse_filter
from perflog.internal.query.slips import why_empty
from perflog.internal.reading.parser import Rejected
from perflog.internal.reading.stream import modification_time, read_stream
from perflog.internal.records.record import Record
from perflog.internal.times import find_zone
from perflog.internal.words import plural

files_argument = click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path())

#: How far a record can be after its file's time, since a file server has a clock of its own.
_CLOCK_SLACK = timedelta(minutes=5)
#: The same, when unmarked times are read in a zone that may not be the one they were written in.
_ZONE_SLACK = timedelta(days=2)


class Sources:
    """Reads the selected records, and reports each skipped line or file on standard error."""

    def __init__(
        self,
        files: Sequence[str],
        config_path: Path | None,
        where: str | None,
        since: datetime | None,
        until: datetime | None,
        timezone: str | None,
    ) -> None:
        self._files = files
        # Named files need only the zone from it, and not every user may read this host's arc.conf.
        self._config = read_config() if files and not config_path else configuration(config_path)
        warn(*self._config.problems)
        zone_name = timezone or self._config.timezone
        self._zone = find_zone(zone_name)
        self._where = where
        # A named file may be a copy, whose time says nothing about its records.
        self._since = None if files else since
        self._slack = _ZONE_SLACK if zone_name else _CLOCK_SLACK
        self._matches = matcher(parse_filter(where) if where else None, since, until)
        self._opened = self._read = self._selected = self._lines_skipped = self._files_skipped = 0
        self._progress = ProgressLine()

    def records(self, *, progress: bool) -> Iterator[Record]:
        """Ask for `progress` only if nothing is printed until the last record has been read."""
        for name, file in self._inputs():
            self._opened += 1
            modified = modification_time(file.fileno())
            if self._since and modified and self._since - modified > self._slack:
                continue
            try:
                for item in read_stream(file, name, self._zone, modified):
                    if isinstance(item, Rejected):
                        self._lines_skipped += 1
                        self._warn(f"{name}:{item.line}: skipped: {item.cause}")
                        continue
                    self._read += 1
                    if progress and not self._read % 4096:
                        self._progress.show(f"{self._read} records read, now in {name}")
                    if self._matches(item):
                        self._selected += 1
                        yield item
            except PerflogError as error:
                self._skip_file(str(error))
            except OSError as error:
                self._skip_file(f"{name}: {error.strerror}")
        self._progress.close()

    def conclude(self) -> None:
        """Explain an empty answer, and end with status 1 if any data was skipped."""
        counts = ((self._lines_skipped, "line"), (self._files_skipped, "file"))
        if skipped := [plural(count, noun) for count, noun in counts if count]:
            raise PerflogError(f"{' and '.join(skipped)} could not be read")
        if not self._opened:
            off = "" if self._config.enabled else ": reporting is switched off (see perflog status)"
            say(f"No files in {self._config.directory}{off}")
        elif not self._selected:
            say("No record matches." if self._read or self._since else "No records.")
            warn(*why_empty(self._where))

    def _inputs(self) -> Iterator[tuple[str, BinaryIO]]:
        for name in self._files or [str(self._config.directory)]:
            if name == "-":
                yield "standard input", sys.stdin.buffer
            elif not self._files or Path(name).is_dir():
                found = local_files(Path(name), lambda error: self._skip_file(describe(error)))
                yield from ((str(path), file) for path, file in found)
            else:
                try:
                    with open(name, "rb") as file:
                        yield name, file
                except OSError as error:
                    self._skip_file(describe(error))

    def _skip_file(self, message: str) -> None:
        self._files_skipped += 1
        self._warn(message)

    def _warn(self, message: str) -> None:
        self._progress.close()
        warn(message)
