"""Keeping the spool within `perflog_keep_days` and `perflog_max_size`."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from perflog.internal.compression import CORRUPT, unpacked
from perflog.internal.config.load import Config
from perflog.internal.files.directory import open_regular
from perforator.bundles import bundle_small_files
from perforator.health import Health
from perforator.ledger import Ledger
from perforator.spool import COMPRESSED, Spool, SpoolFile, UnsendableError, write_frame

#: A gap between two runs of more seconds than this may be a jump of the clock.
_LONG_GAP = 3 * 3600


class Retention:
    """One pass over the spool, which removes, compresses and if need be drops files."""

    def __init__(
        self, config: Config, spool: Spool, ledger: Ledger, health: Health, now: float
    ) -> None:
        self._config = config
        self._spool = spool
        self._ledger = ledger
        self._health = health
        self._now = now
        #: The unpublished bytes and records of each file that was dropped.
        self.dropped: list[tuple[int, int]] = []
        self.problems: list[str] = []

    def apply(self) -> None:
        """Remove expired files first, since a full disk has no room for compressing."""
        for file in self._spool.files():
            if self._has_expired(file):
                self._remove(file)
        try:
            bundle_small_files(self._spool, self._ledger, self._still_and_plain())
            for file in self._still_and_plain():
                self._compress(file)
        except OSError as error:
            self.problems.append(f"cannot compress files in {self._spool.path}: {error.strerror}")
        self._fit()
        self._ledger.keep_only(self._spool.files())

    def _has_expired(self, file: SpoolFile) -> bool:
        gap = self._health.gap_end - self._health.gap_start
        is_old = self._now - gap - file.modified >= self._config.keep_days * 86400
        is_done = self._config.url is None or self._ledger.is_published(file)
        is_empty = not file.compressed and not file.status.st_size
        return (is_empty or (is_old and is_done)) and file.is_still(self._now)

    def _still_and_plain(self) -> list[SpoolFile]:
        files = self._spool.files()
        return [file for file in files if not file.compressed and file.is_still(self._now)]

    def _compress(self, file: SpoolFile) -> int:
        """Return the number of bytes saved."""
        size = file.status.st_size
        try:
            with (
                self._spool.compressing(file.name, file.status.st_mtime_ns) as target,
                file.open() as source,
            ):
                write_frame(target, source, size)
                saved = size - target.tell()
        except UnsendableError as error:
            self.problems.append(self._spool.set_aside(file.path, str(error)))
            return 0
        if file.has_grown():
            os.unlink(f"{file.path}{COMPRESSED}")
            return 0
        file.path.unlink()
        if self._ledger.is_published(file):
            self._ledger.note(file.name, size, whole=True)
        return saved

    def _fit(self) -> None:
        """Fit `perflog_max_size`: remove published files, compress early, and only then drop."""
        files = self._oldest_first()
        aside = {path: os.lstat(path).st_size for path in self._spool.files_aside()}
        excess = sum(file.status.st_size for file in files) + sum(aside.values())
        excess -= self._config.max_size
        for file in files:
            if excess > 0 and self._ledger.is_published(file) and self._remove(file):
                excess -= file.status.st_size
        if excess <= 0:
            return
        for file in self._oldest_first():
            if excess > 0 and not file.compressed and not file.has_writer():
                with suppress(OSError):
                    excess -= self._compress(file)
        for path, size in aside.items():
            if excess > 0 and not path.is_dir():
                self._drop(path, 0)
                excess -= size
        for file in self._oldest_first():
            if excess > 0:
                self._drop(file.path, self._ledger.end(file))
                excess -= file.status.st_size

    def _oldest_first(self) -> list[SpoolFile]:
        return sorted(self._spool.files(), key=lambda file: file.modified)

    def _remove(self, file: SpoolFile) -> bool:
        if file.has_grown():
            return False
        file.path.unlink()
        return True

    def _drop(self, path: Path, published: int) -> None:
        size = records = 0
        # A damaged file counts as far as it can be read.
        with suppress(OSError, *CORRUPT), open(open_regular(path), "rb") as file:
            for block in _blocks_from(unpacked(file), published):
                size += len(block)
                records += block.count(b"\n")
        health = self._health
        # Saved before the file goes, so that the next run counts the loss if this one is killed.
        health.dropping = str(path.relative_to(self._spool.path))
        health.dropping_bytes, health.dropping_records = size, records
        health.save(self._spool)
        try:
            path.unlink()
        finally:
            count_drop(health, self._spool, self._now)
        self.dropped.append((size, records))


def note_gap(health: Health, config: Config, now: float) -> None:
    """Keep a long gap since the last run from counting towards any file's age, for a while.

    A host that was off and a clock that has jumped ahead look alike. So files get
    `perflog_keep_days` more, in which a wrong clock can be put right.
    """
    if not 0 <= now - health.gap_end < config.keep_days * 86400:
        health.gap_start = health.gap_end = 0.0
    longest = max(_LONG_GAP, health.gap_end - health.gap_start)
    if health.last_run and now - health.last_run > longest:
        health.gap_start, health.gap_end = health.last_run, now


def count_drop(health: Health, spool: Spool, now: float) -> None:
    """Add the file that was being dropped to the totals, if it has really gone."""
    if not os.path.lexists(spool.path / health.dropping):
        health.dropped_files += 1
        health.dropped_bytes += health.dropping_bytes
        health.dropped_records += health.dropping_records
        health.unrecorded += health.dropping_records
        health.last_drop = now
    health.dropping, health.dropping_bytes, health.dropping_records = "", 0, 0


def _blocks_from(content: io.BufferedIOBase, start: int) -> Iterator[bytes]:
    # `read` would drop what it has gathered when it meets damage.
    while block := content.read1(2**18):
        yield block[start:]
        start = max(start - len(block), 0)
