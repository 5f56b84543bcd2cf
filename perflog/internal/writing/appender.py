"""Appending to one system's file, across rotations, faults and forks.

Writing a record takes no lock. All that it needs is in one tuple, the window, which is valid for a
millisecond and is replaced whole.
"""

from __future__ import annotations

import errno
import os
from collections import defaultdict, deque
from functools import partial
from time import gmtime, monotonic, strftime, time_ns

from perflog.internal.errors import describe
from perflog.internal.files.directory import SUFFIX
from perflog.internal.records.line import TORN_MARK, format_fields, format_rest
from perflog.internal.writing.guest import (
    EXHAUSTED,
    FlushThread,
    deliver_reports,
    drain,
    exclusive,
    may_end_abruptly,
    report_once,
)
from perflog.internal.writing.open_file import File, close_unused
from perflog.internal.writing.switch import REREAD_AFTER, LoggerSettings, switch

#: A buffer is written when it holds this many lines, and twice a second.
BATCH = 512
_FLUSH_INTERVAL = 0.5

#: The last three digits of a time, and its zone.
MICROSECONDS = [f"{count:03}Z" for count in range(1000)]

_MILLISECOND = 1_000_000

#: The start of a millisecond, in nanoseconds and as text; the fields from host to system; and the
#: file, if reporting is on. It is by the wall clock, so that a step either way ends the window.
Window = tuple[int, str, str, "File | None"]

_EXPIRED: Window = (0, "", "", None)


class Appender:
    """Appends lines to `SYSTEM.perflog`, and accounts for each one that does not get there."""

    def __init__(self, system: str) -> None:
        self.system = system
        self.window = _EXPIRED
        #: While switched off, the monotonic time up to which a logger need not ask again; else 0.
        self.off_until = 0.0
        self.buffer: deque[str] = deque()
        #: How many lines may wait in the buffer: none unless the flush thread is running.
        self.room = 0
        self._file: File | None = None
        self._place: tuple[LoggerSettings | None, str, str] = (None, "", "")
        self._second = (0, "")
        self._lost: defaultdict[str, int] = defaultdict(int)

    def renew(self, now: int) -> Window:
        """Look at the switch and the path again, and open the window that holds `now`."""
        close_unused()
        settings = switch.settings()
        known, path, origin = self._place
        if settings is not known:
            if self.buffer and known and known.directory not in (None, settings.directory):
                self._write_buffer(File(path))  # These lines were logged under the old settings.
            path = f"{settings.directory}/{self.system}{SUFFIX}"
            origin = format_fields(settings.host, settings.version, self.system)
            self._place = (settings, path, origin)
        if settings.directory is None:
            self.window, self._file = _EXPIRED, None
            self.off_until = monotonic() + REREAD_AFTER
            return _EXPIRED
        self.off_until = 0.0
        file = self._file
        if file is None or not file.is_at(path):
            file = self._file = File(path)
        second, millisecond = divmod(now // _MILLISECOND, 1000)
        known_second, date = self._second
        if second != known_second:
            date = strftime("%Y-%m-%dT%H:%M:%S.", gmtime(second))
            self._second = (second, date)
        start = now - now % _MILLISECOND
        stamp = date + MICROSECONDS[millisecond][:3]
        if self._lost or file.torn:
            self._recover(file, stamp + MICROSECONDS[(now - start) // 1000], settings)
        opened = (start, stamp, origin, file)
        self.window = _EXPIRED if file.torn or file.error else opened
        return opened

    def failed_write(self, file: File, lines: bytes, outcome: int | OSError) -> None:
        """Account for a write that failed, or that took only `outcome` bytes of `lines`."""
        if isinstance(outcome, OSError) and outcome.errno == errno.EBADF and not file.error:
            # The program closed our descriptor, as daemons do. Nothing was written.
            file = self._file = File(file.path)
            outcome = file.write(lines)
        self.window = _EXPIRED
        if isinstance(outcome, OSError):
            cause = file.error or OSError(outcome.errno, outcome.strerror, file.path)
            reason = errno.errorcode.get(cause.errno or 0, "unknown")
            self.lose(reason, describe(cause), lines.count(b"\n"))
        elif outcome < len(lines):
            file.torn = not lines.endswith(b"\n", 0, outcome)
            self.lose("shortwrite", f"{file.path}: no room", lines.count(b"\n", outcome))

    def lose(self, reason: str, detail: str, count: int = 1) -> None:
        """Count records as lost. The next record that can be written brings the count with it."""
        with exclusive():
            self._lost[reason] += count
        self.window = _EXPIRED
        _flush_thread.call_at_exit()
        report_once(f"{self.system} {reason}", f"{self.system} records are being lost: {detail}")

    def overflow(self) -> None:
        """Deal with a buffer that holds more than `room` lines."""
        if not self.room and not may_end_abruptly() and _flush_thread.start():
            self.room = BATCH
            if _flush_thread.running:  # Else it stopped just now, and may have missed this line.
                return
            self.room = 0
        self.flush()

    def flush(self) -> None:
        """Write the buffer, and the count of lost records."""
        try:
            with exclusive():  # Another thread's flush has to end before this one may.
                if self.buffer or self._lost:
                    file = self.renew(time_ns())[-1]
                    if file:
                        self._write_buffer(file)
                    else:
                        self.buffer.clear()
            deliver_reports()
        except EXHAUSTED:
            return

    def start_afresh(self) -> None:
        """In a forked child, drop all that is the parent's to write."""
        self.buffer.clear()
        self._lost.clear()
        self.room, self.window, self._file = 0, _EXPIRED, None

    def _write_buffer(self, file: File) -> None:
        taken: list[str] = []
        try:
            lines = "".join(drain(self.buffer, taken)).encode()
        except BaseException:  # From a signal handler. The flush at exit will want these.
            self.buffer.extendleft(reversed(taken))
            raise
        outcome = file.write(lines)
        if lines and outcome != len(lines):
            self.failed_write(file, lines, outcome)

    def _recover(self, file: File, time: str, settings: LoggerSettings) -> None:
        """End our torn line with the mark, and write `recordslost`, if the file has room now."""
        with exclusive():
            if file.torn:
                if file.write(TORN_MARK + b"\n") != len(TORN_MARK) + 1:
                    return
                file.torn = False
            names = (settings.host, settings.version, self.system, None, None, "recordslost")
            while self._lost and not file.error:
                reason, count = self._lost.popitem()
                line = (time + format_rest(names, {"reason": reason}, count, "count")).encode()
                outcome = file.write(line)
                if outcome != len(line):
                    self._lost[reason] += count
                    file.torn = isinstance(outcome, int)
                    return


_appenders: dict[str, Appender] = {}


def appender_for(system: str) -> Appender:
    """The one appender of `system`. A change to the environment takes effect here and now."""
    if switch.notice_environment():
        for appender in list(_appenders.values()):
            appender.window, appender.off_until = _EXPIRED, 0.0
    return _appenders.get(system) or _appenders.setdefault(system, Appender(system))


def _flush_all(*, last: bool = False) -> bool:
    """Flush every appender, and return whether any had lines waiting."""
    appenders = list(_appenders.values())
    busy = any(appender.buffer for appender in appenders)
    for appender in appenders:
        if last or not _flush_thread.running:
            appender.room = 0
        appender.flush()
    return busy


def _after_fork() -> None:
    global _flush_thread
    _flush_thread = _new_flush_thread()
    for appender in _appenders.values():
        appender.start_afresh()


_new_flush_thread = partial(FlushThread, _flush_all, lambda: _flush_all(last=True), _FLUSH_INTERVAL)
_flush_thread = _new_flush_thread()
# The parent of a daemon leaves by `os._exit`, and has no later chance to write.
os.register_at_fork(before=_flush_all, after_in_child=_after_fork)
