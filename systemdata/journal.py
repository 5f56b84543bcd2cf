"""State that says which records were written, kept so that no kill loses or repeats one.

The records are saved together with the new state, in one atomic write, and only then appended to
their files. A run that finds records still saved appends those that the local files lack.

Unlike other state, this outlives a reboot, and root shares it with the directory's owner.
"""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from perflog.internal.compression import CORRUPT, unpacked
from perflog.internal.config.load import Config
from perflog.internal.files.append import write_records
from perflog.internal.files.directory import open_for_append, open_regular
from perflog.internal.files.durable import TEMPORARY_SUFFIX, write_durably
from perflog.internal.files.locks import lock_by
from perflog.internal.files.names import local_files
from perflog.internal.records.line import MAX_LINE, format_record
from perflog.internal.records.record import Record
from systemdata.probe import DeadlineError, ProbeError
from systemdata.state import STILL_RUNNING

_FORMAT = 1
# After a kill, files this much older than the journal are searched too, as clocks are set back.
_MTIME_MARGIN_SECONDS = 2 * 3600


class Journal:
    """One probe's journal. Get it from `journal_of`, which locks it."""

    def __init__(self, config: Config, path: Path) -> None:
        self._config, self._path = config, path
        self.state, unwritten = self._load()
        if unwritten:
            since = path.stat().st_mtime - _MTIME_MARGIN_SECONDS
            self._append(_missing(unwritten, config.directory, since))

    def commit(self, state: dict[str, Any], records: list[Record]) -> None:
        """Write `records`, and make `state` the probe's state."""
        if records or state != self.state:
            self.state = state
            self._save(records)
        if records:
            self._append(records)

    def _append(self, records: list[Record]) -> None:
        write_records(self._config, records, sync=True)
        self._save([])

    def _save(self, unwritten: list[Record]) -> None:
        records = [record.as_dict() for record in unwritten]
        saved = {"format": _FORMAT, "state": self.state, "unwritten": records}
        write_durably(self._path, json.dumps(saved, separators=(",", ":")).encode(), for_owner=True)

    def _load(self) -> tuple[dict[str, Any], list[Record]]:
        try:
            with open(open_regular(self._path), "rb") as file:
                saved = json.load(file)
            if saved["format"] == _FORMAT:
                return dict(saved["state"]), list(map(Record.from_dict, saved["unwritten"]))
        except FileNotFoundError:
            return {}, []
        except (ValueError, TypeError, KeyError):
            pass
        raise ProbeError(f"{self._path} is damaged; remove it, and some records will come twice")


@contextmanager
def journal_of(config: Config, probe: str, deadline: float) -> Iterator[Journal]:
    """Lock a probe's journal, and finish the writing that a killed run left undone."""
    path = config.directory / f".{probe}.json"
    with open(open_for_append(path.with_suffix(".lock")), "ab") as lock:
        if not lock_by(lock.fileno(), deadline):
            raise DeadlineError(STILL_RUNNING)
        for leftover in config.directory.glob(f".{path.name}.*{TEMPORARY_SUFFIX}"):
            leftover.unlink()
        yield Journal(config, path)


def _missing(records: list[Record], directory: Path, since: float) -> list[Record]:
    """Those of `records` that are in no file modified `since`, be it live, rotated or spooled."""
    by_line = {format_record(record): record for record in records}
    wanted = Counter(map(format_record, records))
    for _, file in local_files(directory, on_error=lambda error: None):
        if os.fstat(file.fileno()).st_mtime >= since:
            with suppress(*CORRUPT):
                content = unpacked(file)
                while line := content.readline(MAX_LINE):
                    if line in wanted:
                        wanted[line] -= 1
    return [by_line[line] for line in wanted.elements()]
