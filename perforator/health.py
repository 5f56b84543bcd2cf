"""What the runs so far have to tell `perforator status` and the next run."""

from __future__ import annotations

import json
import math
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from perflog.internal.files.directory import open_regular
from perflog.internal.files.durable import write_durably
from perforator.spool import Spool

FORMAT = 1

_FILE = "health.json"


@dataclass
class Health:
    """Times are Unix times, and 0 is never."""

    last_run: float = 0.0
    #: The exit status that the last run stood for.
    last_status: int = 0
    #: When a run last left the store with all that there was to send.
    last_success: float = 0.0
    last_error: str = ""
    last_error_time: float = 0.0
    #: The store that sent a `Retry-After`, and when that runs out.
    paused_by: str = ""
    paused_until: float = 0.0
    #: The last file of which the store confirmed bytes, up to where, and under which host's name.
    confirmed_file: str = ""
    confirmed_end: int = 0
    confirmed_host: str = ""
    dropped_files: int = 0
    dropped_bytes: int = 0
    dropped_records: int = 0
    last_drop: float = 0.0
    #: Dropped records that no `recordslost` record tells of yet.
    unrecorded: int = 0
    #: A file that is about to be dropped, by its path in the spool, and what would go with it.
    dropping: str = ""
    dropping_bytes: int = 0
    dropping_records: int = 0

    @classmethod
    def load(cls, spool: Spool) -> Health:
        """What is missing or damaged starts afresh, since no record depends on it."""
        try:
            with open(open_regular(spool.path / _FILE), "rb") as file:
                saved = dict(json.loads(file.read(2**20)))
        except (OSError, ValueError, TypeError, RecursionError):
            return cls()
        health = cls()
        for field in fields(cls):
            value = saved.get(field.name)
            if type(value) is type(field.default) and _is_sane(value):
                setattr(health, field.name, value)
        return health

    def begin_drop(self, spool: Spool, path: Path, size: int, records: int) -> None:
        """Save what is about to go, so that no kill can hide the loss."""
        self.dropping = str(path.relative_to(spool.path))
        self.dropping_bytes, self.dropping_records = size, records
        self.save(spool)

    def settle_drop(self, spool: Spool, now: float) -> None:
        """Count the drop that this run or a killed one began, if its file has gone."""
        if self.dropping and not os.path.lexists(spool.path / self.dropping):
            self.dropped_files += 1
            self.dropped_bytes += self.dropping_bytes
            self.dropped_records += self.dropping_records
            self.unrecorded += self.dropping_records
            self.last_drop = now
        self.dropping, self.dropping_bytes, self.dropping_records = "", 0, 0

    def save(self, spool: Spool) -> None:
        with suppress(OSError):  # On a full disk, the run's own result matters more.
            content = json.dumps({"format": FORMAT, **asdict(self)}, indent=1)
            write_durably(spool.path / _FILE, f"{content}\n".encode())


def _is_sane(value: object) -> bool:
    return not isinstance(value, float) or (math.isfinite(value) and 0 <= value < 1e11)
