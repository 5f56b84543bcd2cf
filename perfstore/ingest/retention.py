"""Removing old records and roll-ups, in an order that no kill can turn into a loss."""

from __future__ import annotations

import logging
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from perflog.internal.errors import PerflogError, TryLaterError
from perfstore.archive import Archive, Damaged
from perfstore.ingest.writer import Writer

_log = logging.getLogger(__name__)

_ROUND_SECONDS = 3600.0


class Retention(NamedTuple):
    """Each method logs its failure, since the next round tries again."""

    archive: Archive
    writer: Writer
    keep_days: float
    #: Roll-ups by hour and day outlive their records, until they are this old.
    keep_rollup_days: float | None
    #: The oldest records go early if the archive is larger than this.
    max_bytes: int | None = None

    def run(self) -> None:
        """After a first `expire_records`, go on until the store stops."""
        self.expire_rollups()
        while not self.writer.closing.wait(_ROUND_SECONDS):
            self.expire_records()
            self.expire_rollups()

    def expire_records(self) -> None:
        """Remove the packs that are due, but none that the roll-ups do not hold yet.

        The roll-ups become the only copy, and they may be behind: by a few uploads, or by the
        whole archive after a killed `reindex`. They are waited for only if that holds up a pack,
        so on a full disk, where they cannot be written, the packs that they hold still go.
        """
        archive, writer = self.archive, self.writer
        try:
            before = archive.clock() - timedelta(days=self.keep_days)
            with suppress(TryLaterError, Damaged):
                for sequence in archive.after(writer.rollups.position().through, 1):
                    if (unrolled := archive.segment(sequence)) and unrolled.received < before:
                        with writer.current():
                            writer.current_rollups()
            through = writer.rollups.position().through
            writer.rollups.sync()
            archive.expire(before, through=through, max_bytes=self.max_bytes)
        except OverflowError:
            return  # Nothing is that old.
        except (PerflogError, OSError) as error:
            self._note("retention", error)

    def expire_rollups(self) -> None:
        horizon, now = self.archive.horizon(), self.archive.trusted_time()
        try:
            self.writer.take(self.writer.rollups.expiring(horizon, now, self.keep_rollup_days))
        except (PerflogError, OSError) as error:
            self._note("retention of the roll-ups", error)

    def _note(self, work: str, error: Exception) -> None:
        if not self.writer.closing.is_set():
            _log.error("%s failed, and will be tried again: %s", work, error)
