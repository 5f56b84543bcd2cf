"""The logger. It turns a call into a line in few steps, and raises no exception of its own."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from os import write
from time import monotonic, time_ns
from typing import Any, Optional

from perflog.internal.errors import InvalidValueError, UsageError, checked, require_errno
from perflog.internal.records.line import (
    UNITS,
    as_text,
    check_system,
    escape,
    escape_key,
    format_fields,
    format_number,
    format_rest,
)
from perflog.internal.writing.appender import MICROSECONDS, appender_for
from perflog.internal.writing.guest import EXHAUSTED
from perflog.internal.writing.switch import switch
from perflog.internal.writing.timer import Timer

Params = Optional[Mapping[str, object]]

# A line up to this long, in characters, is sure to need no cutting.
_SHORT_LINE = 4096

_SECONDS, _COUNT = "s", "count"

# The caches below are bounded, in entries and in the size of each.
_MAX_REMEMBERED = 2048
_MAX_REMEMBERED_SIZE = 256

#: `key=`, escaped, for the keys seen so far.
_keys: dict[str, str] = {}
#: Values known to need no escaping.
_plain: dict[str, str] = {}


def get_logger(
    system: str,
    *,
    subsystem: str | None = None,
    subsubsystem: str | None = None,
    buffered: bool = False,
) -> Logger:
    """A logger that appends to `SYSTEM.perflog` whenever reporting is switched on.

    By default each record is one write, and survives `kill -9`. With `buffered`, records are
    written in batches: at least once a second, on `flush()` and at exit.

    Raises `ValueError` unless `system` matches `[a-z][a-z0-9_-]*`. No later call raises.
    """
    for name in (subsystem, subsubsystem):
        if not isinstance(name, (str, type(None))):
            raise UsageError(f"{name!r} cannot name a subsystem: use a string")
    return Logger(check_system(system), subsystem, subsubsystem, buffered)


class Logger:
    """Writes one system's records; `get_logger` makes one. Safe in threads and signal handlers.

    Parameters are keywords, or `params={...}` for any other key. One that is `None` is left out,
    and the others become text.
    """

    __slots__ = ("_appender", "_buffered", "_heads", "_subsystems")

    def __init__(
        self, system: str, subsystem: str | None, subsubsystem: str | None, buffered: bool
    ) -> None:
        self._appender = appender_for(system)
        self._subsystems = (subsystem, subsubsystem)
        self._buffered = buffered
        #: The fields from subsystem to metric, for the metrics seen so far.
        self._heads: dict[str, str] = {}

    def timing(
        self, metric: str, seconds: float, /, *, params: Params = None, **named: object
    ) -> None:
        """Record a duration."""
        if not (off_until := self._appender.off_until) or monotonic() >= off_until:
            self._log(metric, seconds, _SECONDS, params, named)

    def value(
        self,
        metric: str,
        value: float,
        /,
        unit: str = "count",
        *,
        params: Params = None,
        **named: object,
    ) -> None:
        """Record a number in `s`, `B`, `B/s`, `count` or `ratio`. `ms`, `kB` and such convert."""
        if not (off_until := self._appender.off_until) or monotonic() >= off_until:
            self._log(metric, value, unit, params, named)

    def timer(self, metric: str, /, *, params: Params = None, **named: object) -> Timer:
        """Time a `with` block, or each call of a decorated function."""
        if params is not None:
            with suppress(InvalidValueError):  # Then `_log` fails too, and counts the loss.
                params, named = None, {**checked(dict, params), **named}
        return Timer(lambda took, final: self._log(metric, took, _SECONDS, params, final), named)

    def flush(self) -> None:
        """Write all that this system's buffered loggers hold."""
        self._appender.flush()

    def _log(self, metric: str, value: float, unit: str, params: Any, named: Any) -> None:
        # This is one long function because each call would add 5 % to a record's cost.
        appender = self._appender
        try:
            start, stamp, origin, file = appender.window
            offset = time_ns() - start
            if offset >= 1_000_000 or offset < 0:
                now = start + offset
                start, stamp, origin, file = appender.renew(now)
                offset = now - start
            if file is None:
                return
            if params is not None:
                named = {**checked(dict, params), **named}
            micro = MICROSECONDS[offset // 1000]
            if unit is _SECONDS and type(value) is float and 0.0 <= value < 1e300:
                number, end = value.__format__(".9f"), " s\n"  # A third faster than an f-string.
            elif unit is _COUNT and type(value) is int and -(2**53) < value < 2**53:
                number, end = str(value), " count\n"
            else:
                number, value, unit = checked(_quantity, value, unit)
                end = f" {unit}\n"
            # The fast path, for a metric and keys that `_format_and_cache` has seen.
            line = pairs = ""
            for key in named:
                text = named[key]
                if type(text) is not str or not (text.isalnum() or text in _plain):
                    if text is None:
                        continue
                    text = _escaped(text)
                if (prefix := _keys.get(key)) is None:
                    break
                pairs = f"{pairs};{prefix}{text}" if pairs else prefix + text
            else:
                if type(metric) is str and (head := self._heads.get(metric)):
                    line = f"{stamp}{micro}{origin}{head}{pairs or '-'}, {number}{end}"
            if not line or len(line) > _SHORT_LINE:
                line = stamp + micro + self._format_and_cache(metric, value, unit, named)

            if self._buffered:
                buffer = appender.buffer
                buffer.append(line)
                if len(buffer) > appender.room:
                    appender.overflow()
                return
            encoded = line.encode()
            try:
                written = write(file.descriptor, encoded)
            except OSError as error:
                require_errno(error)
                appender.failed_write(file, encoded, error)
            else:
                if written != len(encoded):
                    appender.failed_write(file, encoded, written)
        except (InvalidValueError, *EXHAUSTED) as error:
            try:
                name = metric[:100] if type(metric) is str else "a record"
                appender.lose("invalid", f"{name}: {error}")
            except EXHAUSTED:
                return

    def _format_and_cache(self, metric: str, value: float, unit: str, params: Any) -> str:
        """Format all of any line but its time, and cache its names for the fast path."""
        if not isinstance(metric, str):
            raise InvalidValueError("the metric's name is not a string")
        _, host, version = switch.settings()
        names = (*self._subsystems, as_text(metric))
        origin = (host, version, self._appender.system)
        rest = checked(format_rest, (*origin, *names), params, value, unit)
        _remember(self._heads, as_text(metric), f"{format_fields(*names)}, ")
        for key in params:
            if type(key) is str:
                _remember(_keys, key, f"{escape_key(key)}=")
        return rest


def _quantity(value: float, unit: str) -> tuple[str, float, str]:
    """The number as it is written, and the value and unit, converted to one of `UNITS`."""
    if unit not in UNITS:
        from perflog.internal.records.units import parse_quantity  # Slow to import.

        value, known = parse_quantity(f"{format_number(value, 'count')} {unit}")
        unit = known or "count"
    return format_number(value, unit), value, as_text(unit)


def _escaped(value: object) -> str:
    if type(value) is int and -(2**64) < value < 2**64:  # `str` refuses a huge integer.
        return str(value)
    text = value if type(value) is str else checked(as_text, value)
    escaped = escape(text)
    if escaped == text:
        _remember(_plain, text, text)
    return escaped


def _remember(memory: dict[str, str], key: str, text: str) -> None:
    if len(key) <= _MAX_REMEMBERED_SIZE:
        if len(memory) >= _MAX_REMEMBERED:
            memory.clear()
        memory[key] = text
