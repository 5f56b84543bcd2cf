"""One run: rotate, send, prune. A kill at any point loses nothing and doubles nothing."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, TryLaterError, describe
from perflog.internal.files.append import new_record, write_records
from perflog.internal.files.directory import prepare_directory
from perflog.internal.files.durable import sync_directory
from perflog.internal.records.units import readable
from perflog.internal.vitals.samples import CLOCK_SLACK_SECONDS
from perforator import logrotate, old_logs, rotation
from perforator.bundles import bundle_crowd, finish_bundles
from perforator.clock import offset_record
from perforator.clones import other_hosts
from perforator.health import Health
from perforator.ledger import Ledger
from perforator.outcome import Outcome
from perforator.retention import Retention, count_drop, note_gap
from perforator.spool import Spool, SpoolFile

if TYPE_CHECKING:
    from perflog.internal.net.https import Session
    from perforator.upload import Uploader

_LOCK_SECONDS = 10.0
#: A quick run this soon after a success does not ask whether the store was restored meanwhile.
_RESTORE_CHECK_SECONDS = 10.0


def publish(
    config: Config,
    *,
    rotate: Collection[str] | None = None,
    take_old_logs: bool = False,
    session: Session | None = None,
    patience: float = 60.0,
    report: Callable[[Outcome], None] = lambda outcome: None,
    clock: Callable[[], float] = time.time,
) -> Outcome:
    """Publish everything that was written before the call, unless the switch is off.

    Given `rotate`, the names of some live files, it rotates only those and sends the queue, which
    is cheap enough to do once a second. logrotate's files and retention wait for a full run.
    `patience` is how long to go on retrying without progress. `report` is told of each segment.
    """
    if not config.enabled:
        return Outcome()
    prepare_directory(config)
    spool = Spool(config.directory)
    spool.verify()
    if take_old_logs:
        old_logs.write_note(config.directory, ())
    elif not old_logs.is_begun(config) and (times := old_logs.old_times(config)):
        old_logs.write_note(config.directory, times)
    with spool.lock(min(patience, _LOCK_SECONDS)):
        run = _Run(config, spool, clock)
        try:
            queue = run.collect(rotate)
            if config.url and queue:
                run.send(queue, session, patience, report, is_quick=rotate is not None)
            if rotate is None and run.record_clock() and not run.outcome.error:
                # It must not wait for the next run, since the store misreads times until it knows.
                run.send(run.collect(["sysinfo.perflog"]), session, patience, report, is_quick=True)
            run.bundle()
            if rotate is None:
                run.prune()
        except OSError as error:
            run.outcome.problems.append(describe(error))
        run.save_health()
        return run.outcome


class _Run:
    def __init__(self, config: Config, spool: Spool, clock: Callable[[], float]) -> None:
        self._config = config
        self._spool = spool
        self._clock = clock
        self._ledger = Ledger(spool)
        self._health = Health.load(spool)
        note_gap(self._health, config, clock())
        if self._health.dropping:
            count_drop(self._health, spool, clock())
            self._health.save(spool)
        self._busy: set[logrotate.FileId] = set()
        self._clock_offset: float | None = None
        self.outcome = Outcome()

    def collect(self, only: Collection[str] | None) -> list[SpoolFile]:
        """Bring files into the spool, and return those with something to send."""
        config, spool, problems = self._config, self._spool, self.outcome.problems
        finish_bundles(spool, self._ledger, spool.files())
        if only is None:
            spool.sweep()
            logrotate.claim(config, spool, self._clock(), problems)
        rotation.rotate(config, spool, only, problems)
        # If a power cut undid a rename, the file would be sent again under another name.
        sync_directory(spool.path)
        sync_directory(config.directory)
        # After the renames logrotate cannot open these files anew, so this list stays complete.
        self._busy = logrotate.files_in_use()
        if only is None:
            logrotate.admit(spool, self._busy, self._clock(), problems)
        return self._queue()

    def _queue(self) -> list[SpoolFile]:
        busy = self._busy
        waiting = (file for file in self._spool.files() if not self._ledger.is_published(file))
        return [file for file in waiting if (file.status.st_dev, file.status.st_ino) not in busy]

    def send(
        self,
        queue: list[SpoolFile],
        session: Session | None,
        patience: float,
        report: Callable[[Outcome], None],
        *,
        is_quick: bool,
    ) -> None:
        # These load requests and cryptography, which a run with nothing to send can do without.
        from perforator.delivery import deliver
        from perforator.upload import Uploader, connect

        config, health, now = self._config, self._health, self._clock()
        if pause := health.pause_left(config.url, now):
            self.outcome.error = TryLaterError(
                f"{config.url} has asked not to be called for another {readable(pause, 's')}"
            )
            return
        just_served = not health.last_status and (
            0 <= now - health.last_success < _RESTORE_CHECK_SECONDS
        )
        try:
            with ExitStack() as stack:
                session = session or stack.enter_context(connect(config))
                uploader = Uploader(config, session, patience)
                uploader.notice = health.store_notice
                self._notice_other_hosts(uploader, queue)
                try:
                    if not (is_quick and just_served) and self._was_restored(uploader):
                        self._ledger.forget()
                        health.confirmed_file = ""
                        queue = self._queue()
                    deliver(queue, self._spool, self._ledger, uploader, now, self.outcome, report)
                finally:
                    if uploader.confirmed:
                        health.confirmed_file, health.confirmed_end = uploader.confirmed
                        health.confirmed_host = uploader.host
                    if uploader.notice not in ("", health.store_notice):
                        self.outcome.notices.append(f"the store says: {uploader.notice}")
                    health.store_notice = uploader.notice
                    self._clock_offset = uploader.clock_offset
                    health.paused_by = config.url or ""
                    health.paused_until = self._clock() + uploader.pause if uploader.pause else 0.0
        except PerflogError as error:
            self.outcome.error = error
        if self.outcome.error is None:
            health.last_success = self._clock()

    def record_clock(self) -> bool:
        """Record the clock's offset while it is wrong, and once when it is right again."""
        health, offset = self._health, self._clock_offset
        is_off = abs(offset or 0) >= CLOCK_SLACK_SECONDS
        if offset is None or not (is_off or health.is_clock_off):
            return False
        with suppress(PerflogError):  # On a full disk, the next run tries again.
            write_records(self._config, [offset_record(self._config, offset)])
            health.is_clock_off = is_off
            return True
        return False

    def _notice_other_hosts(self, uploader: Uploader, queue: list[SpoolFile]) -> None:
        """Tell of each name once, since a host may publish another's files on purpose."""
        health = self._health
        known = set(filter(None, health.other_hosts.split(", ")))
        found = other_hosts(self._config, uploader.names, health.confirmed_host, queue)
        if new := found - known:
            health.other_hosts = ", ".join(sorted(found | known))
            health.other_hosts_time = self._clock()
            self.outcome.notices.append(
                f"records that were written as {', '.join(sorted(new))} are being published as "
                f"{uploader.host}; if this host is a clone, the store now has them twice, so "
                f"empty {self._config.directory} in the image"
            )

    def _was_restored(self, uploader: Uploader) -> bool:
        """Whether the store has lost our last upload, as it has if it was restored from a backup.

        A host with a new name does not ask: it would find none of its files, and double them all.
        """
        health = self._health
        if not health.confirmed_file or health.confirmed_host != uploader.host:
            return False
        return uploader.has_lost(health.confirmed_file, health.confirmed_end)

    def bundle(self) -> None:
        with suppress(OSError):  # On a full disk, pruning must still get its turn.
            bundle_crowd(self._spool, self._ledger, self._clock())

    def prune(self) -> None:
        retention = Retention(self._config, self._spool, self._ledger, self._health, self._clock())
        try:
            retention.apply()
        finally:
            self.outcome.problems += retention.problems
            if retention.dropped:
                size, records = map(sum, zip(*retention.dropped))
                self.outcome.problems.append(
                    f"dropped {records} unpublished records ({readable(size, 'B')}) to keep "
                    f"{self._spool.path} within perflog_max_size; fix publishing, or raise it"
                )

    def save_health(self) -> None:
        config, health, outcome = self._config, self._health, self.outcome
        if health.unrecorded:
            count, params = health.unrecorded, {"reason": "perflog_max_size"}
            lost = new_record(
                config, "sysinfo", "recordslost", count, params=params, subsystem="perforator"
            )
            with suppress(PerflogError):  # The count waits for the next run.
                write_records(config, [lost])
                health.unrecorded = 0
        health.last_run, health.last_status = self._clock(), outcome.exit_status
        # A time from a clock that was ahead would keep `status` alarmed until that time comes.
        health.last_drop = min(health.last_drop, health.last_run)
        health.other_hosts_time = min(health.other_hosts_time, health.last_run)
        if outcome.exit_status:
            health.last_error = str(outcome.error or outcome.problems[0])
            health.last_error_time = health.last_run
        health.save(self._spool)
