"""One system's file, kept open for a program's loggers across rotations, faults and forks.

Writing a record takes no lock. All that it needs is in one tuple, the window, which is good for a
millisecond and is replaced whole. A file closes when the last window that holds it has gone.
"""

from __future__ import annotations

import errno
import fcntl
import os
from collections import defaultdict, deque
from pathlib import Path
from time import gmtime, monotonic, strftime, time_ns
from typing import Optional

from perflog.internal.errors import describe
from perflog.internal.files.directory import SUFFIX, open_for_append
from perflog.internal.records.line import TORN_MARK, format_fields, format_rest
from perflog.internal.writing.guest import (
    Pacer,
    deliver_reports,
    drain,
    exclusive,
    may_end_abruptly,
    report_once,
    reraise_if_hosts,
)
from perflog.internal.writing.switch import REREAD_AFTER, LoggerSettings, switch

#: A buffer is written when it holds this many lines, and twice a second.
BATCH = 512
_FLUSH_INTERVAL = 0.5

#: The last three digits of a time, and its zone.
MICROSECONDS = [f"{count:03}Z" for count in range(1000)]

_MILLISECOND = 1_000_000

# A program that closes every descriptor gets the low numbers again, for files of its own.
_LOWEST_DESCRIPTOR = 100


class File:
    """An open file, or the reason that there is none."""

    descriptor = -1
    error: OSError | None = None
    #: Whether our last write to it stopped inside a line.
    torn = False

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            descriptor = open_for_append(Path(path))
        except OSError as error:
            reraise_if_hosts(error)
            self.error = error.with_traceback(None)
            return
        status = os.fstat(descriptor)
        self._identity = (status.st_ino, status.st_dev)
        try:
            self.descriptor = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _LOWEST_DESCRIPTOR)
        except OSError:  # The limit on open files is lower.
            self.descriptor = descriptor
        else:
            os.close(descriptor)

    def is_at(self, path: str) -> bool:
        """Whether `path` names this file, and the descriptor is still ours."""
        try:
            named, held = os.lstat(path), os.fstat(self.descriptor)
        except OSError as error:
            reraise_if_hosts(error)
            return False
        return (named.st_ino, named.st_dev) == self._identity == (held.st_ino, held.st_dev)

    def __del__(self) -> None:
        try:
            held = os.fstat(self.descriptor)
            if (held.st_ino, held.st_dev) == self._identity:
                os.close(self.descriptor)
        except Exception:  # Never opened, closed by the program, or `os` is gone at shutdown.
            pass


#: A millisecond of the wall clock, so that a step in either direction ends it, as nanoseconds and
#: as text; the fields from host to system; and the file, if switched on.
Window = tuple[int, str, str, Optional[File]]

_EXPIRED: Window = (0, "", "", None)


class Appender:
    """Appends lines to `SYSTEM.perflog`, and accounts for each one that does not get there."""

    def __init__(self, system: str) -> None:
        self.system = system
        self.window = _EXPIRED
        #: While switched off, the monotonic time up to which a logger need not ask again; else 0.
        self.off_until = 0.0
        self.buffer: deque[str] = deque()
        #: Lines that may wait in the buffer: none while nothing is sure to write them.
        self.room = 0
        self._file: File | None = None
        self._place: tuple[LoggerSettings | None, str, str] = (None, "", "")
        self._second = (0, "")
        self._lost: defaultdict[str, int] = defaultdict(int)

    def renew(self, now: int) -> Window:
        """Look at the switch and the path again, and open the window that holds `now`."""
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

    def settle(self, file: File, lines: bytes, outcome: int | OSError) -> None:
        """Account for a write that failed, or that took only `outcome` bytes of `lines`."""
        if isinstance(outcome, OSError):
            reraise_if_hosts(outcome)
            if outcome.errno == errno.EBADF and not file.error:
                # The program closed our descriptor, as daemons do. Nothing was written.
                file.descriptor = -1
                file = self._file = File(file.path)
                outcome = _attempt(file, lines)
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
        _pacer.call_at_exit()
        report_once(f"{self.system} {reason}", f"{self.system} records are being lost: {detail}")

    def overflow(self) -> None:
        """Deal with a buffer that holds more than `room` lines."""
        if not self.room and not may_end_abruptly() and _pacer.start():
            self.room = BATCH
            if _pacer.running:  # Else it stopped just now, and may have missed this line.
                return
            self.room = 0
        self.flush()

    def flush(self) -> None:
        """Write the buffer, and the count of lost records. Never raises."""
        try:
            with exclusive():  # Another thread's flush has to end before this one may.
                if self.buffer or self._lost:
                    file = self.renew(time_ns())[-1]
                    if file:
                        self._write_buffer(file)
                    else:
                        self.buffer.clear()
            deliver_reports()
        except Exception as error:
            reraise_if_hosts(error)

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
        try:
            outcome: int | OSError = os.write(file.descriptor, lines)
        except OSError as error:
            outcome = error
        if lines and outcome != len(lines):
            self.settle(file, lines, outcome)

    def _recover(self, file: File, time: str, settings: LoggerSettings) -> None:
        """Close our torn line, and say what was lost, as far as the file now takes it."""
        with exclusive():
            if file.torn:
                if _attempt(file, TORN_MARK + b"\n") != len(TORN_MARK) + 1:
                    return
                file.torn = False
            names = (settings.host, settings.version, self.system, None, None, "recordslost")
            while self._lost and not file.error:
                reason, count = self._lost.popitem()
                line = (time + format_rest(names, {"reason": reason}, count, "count")).encode()
                outcome = _attempt(file, line)
                if outcome != len(line):
                    self._lost[reason] += count
                    file.torn = isinstance(outcome, int)
                    return


def _attempt(file: File, lines: bytes) -> int | OSError:
    try:
        return os.write(file.descriptor, lines)
    except OSError as error:
        reraise_if_hosts(error)
        return error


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
        if last or not _pacer.running:
            appender.room = 0
        appender.flush()
    return busy


def _new_pacer() -> Pacer:
    pacer = Pacer(_flush_all, lambda: _flush_all(last=True))
    pacer.interval = _FLUSH_INTERVAL
    return pacer


def _before_fork() -> None:
    # A daemon's parent leaves by `os._exit`, with no other chance to write.
    for appender in list(_appenders.values()):
        if appender.buffer:
            appender.flush()


def _after_fork() -> None:
    global _pacer
    _pacer = _new_pacer()
    for appender in _appenders.values():
        appender.start_afresh()


_pacer = _new_pacer()
os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
