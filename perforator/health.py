"""`health.json`: what each run leaves for `perforator status` and for the next run."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, fields

from perflog.internal.files.directory import open_regular
from perflog.internal.files.durable import write_durably
from perforator.backoff import MAX_PAUSE
from perforator.spool import Spool

FORMAT = 1

_FILE = "health.json"


@dataclass
class Health:
    """Times are Unix times, and 0 is never."""

    last_run: float = 0.0
    last_status: int = 0
    #: When a run last sent everything that was waiting.
    last_success: float = 0.0
    last_error: str = ""
    last_error_time: float = 0.0
    #: The store that was last called, and when its `Retry-After` runs out.
    paused_by: str = ""
    paused_until: float = 0.0
    #: The last file of which the store confirmed bytes, up to where, and under which host's name.
    confirmed_file: str = ""
    confirmed_end: int = 0
    confirmed_host: str = ""
    #: The times before and after a long gap between two runs, which may be a jump of the clock.
    gap_start: float = 0.0
    gap_end: float = 0.0
    #: What the store's last receipt had to tell the administrator.
    store_notice: str = ""
    #: The other hosts whose records were last found here, with commas between, and when.
    other_hosts: str = ""
    other_hosts_time: float = 0.0
    #: Whether the clock differed from the store's, when the two were last compared.
    is_clock_off: bool = False
    dropped_files: int = 0
    dropped_bytes: int = 0
    dropped_records: int = 0
    last_drop: float = 0.0
    #: Dropped records for which no `recordslost` record has been written yet.
    unrecorded: int = 0
    #: The file that is being dropped, relative to the spool, and its unpublished content.
    dropping: str = ""
    dropping_bytes: int = 0
    dropping_records: int = 0

    @classmethod
    def load(cls, spool: Spool) -> Health:
        """A missing or damaged field takes its default, since no record depends on this file."""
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

    def pause_left(self, url: str | None, now: float) -> float:
        """The seconds for which this store has asked not to be called, or 0."""
        left = self.paused_until - now
        # More than the longest pause is left only if the clock has gone back.
        return left if self.paused_by == url and 0 < left <= MAX_PAUSE else 0.0

    def save(self, spool: Spool) -> None:
        with suppress(OSError):  # On a full disk, the run's own result matters more.
            content = json.dumps({"format": FORMAT, **asdict(self)}, indent=1)
            write_durably(spool.path / _FILE, f"{content}\n".encode())


def _is_sane(value: object) -> bool:
    return not isinstance(value, float) or 0 <= value < 1e11
