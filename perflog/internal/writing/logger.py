"""The logger: from a call to a line in as few steps as can be, and never an exception."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from math import isfinite
from os import write
from time import monotonic, time_ns
from typing import Any

from perflog.internal.errors import UsageError
from perflog.internal.records.line import (
    as_text,
    check_system,
    escape,
    escape_key,
    format_fields,
    format_number,
    format_rest,
)
from perflog.internal.records.units import UNITS, parse_quantity
from perflog.internal.writing.appender import MICROSECONDS, appender_for
from perflog.internal.writing.guest import reraise_if_hosts
from perflog.internal.writing.switch import switch
from perflog.internal.writing.timer import Timer

# A line up to this long, in characters, is sure to need no cutting.
_SHORT_LINE = 4096

# What is remembered of earlier records is bounded, in entries and in the size of each.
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
        self,
        metric: str,
        seconds: float,
        /,
        *,
        params: Mapping[str, object] | None = None,
        **named: object,
    ) -> None:
        """Record a duration."""
        off_until = self._appender.off_until
        if not off_until or monotonic() >= off_until:
            self._log(metric, seconds, "s", params, named)

    def value(
        self,
        metric: str,
        value: float,
        /,
        unit: str = "count",
        *,
        params: Mapping[str, object] | None = None,
        **named: object,
    ) -> None:
        """Record a number in `s`, `B`, `B/s`, `count` or `ratio`. `ms`, `kB` and such convert."""
        off_until = self._appender.off_until
        if not off_until or monotonic() >= off_until:
            self._log(metric, value, unit, params, named)

    def timer(
        self, metric: str, /, *, params: Mapping[str, object] | None = None, **named: object
    ) -> Timer:
        """Time a `with` block, or each call of a decorated function."""
        try:
            if params is not None:
                named = {**params, **named}
        except Exception as error:
            reraise_if_hosts(error)
            return Timer(partial(self._timed, metric, params), named)  # Lost, and counted, then.
        return Timer(partial(self._timed, metric, None), named)

    def flush(self) -> None:
        """Write all that this system's buffered loggers hold."""
        self._appender.flush()

    def _timed(self, metric: str, params: Any, seconds: float, named: dict[str, object]) -> None:
        self._log(metric, seconds, "s", params, named)

    def _log(self, metric: str, value: float, unit: str, params: Any, named: Any) -> None:
        # One function, and a long one, as each call would add a twentieth to a record's cost.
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
                named = {**params, **named}
            micro = MICROSECONDS[offset // 1000]

            if unit == "s" and type(value) is float and isfinite(value):
                number = value.__format__(".9f")  # A third faster than the same in an f-string.
            else:
                if unit not in UNITS:
                    value, unit = _converted(value, unit)
                number = format_number(value, unit)
            try:
                pairs = ""
                for key in named:
                    text = named[key]
                    if type(text) is not str or not (text.isalnum() or text in _plain):
                        if text is None:
                            continue
                        text = _escaped(text)
                    pairs = f"{pairs};{_keys[key]}{text}" if pairs else _keys[key] + text
                line = (
                    f"{stamp}{micro}{origin}{self._heads[metric]}{pairs or '-'}, {number} {unit}\n"
                )
            except KeyError as error:
                reraise_if_hosts(error)
                line = ""
            if not line or len(line) > _SHORT_LINE:
                line = stamp + micro + self._spell_out(metric, value, unit, named)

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
                appender.settle(file, encoded, error)
            else:
                if written != len(encoded):
                    appender.settle(file, encoded, written)
        except Exception as error:
            reraise_if_hosts(error)
            self._lose(metric, error)

    def _spell_out(self, metric: str, value: float, unit: str, params: Mapping[Any, object]) -> str:
        """The general way to a line, which remembers enough for the next to go the short way."""
        if not isinstance(metric, str):
            raise TypeError("the metric's name is not a string")
        _, host, version = switch.settings()
        names = (*self._subsystems, as_text(metric))
        rest = format_rest((host, version, self._appender.system, *names), params, value, unit)
        _remember(self._heads, metric, f"{format_fields(*names)}, ")
        for key in params:
            if type(key) is str:
                _remember(_keys, key, f"{escape_key(key)}=")
        return rest

    def _lose(self, metric: object, error: Exception) -> None:
        try:
            name = metric[:100] if type(metric) is str else "a record"
            # The text of another's exception is another's code, which may raise in its turn.
            ours = type(error) in (TypeError, ValueError, OverflowError, UsageError)
            self._appender.lose("invalid", f"{name}: {error if ours else type(error).__name__}")
        except Exception as failure:  # Out of memory or of stack.
            reraise_if_hosts(failure)


def _converted(value: float, unit: str) -> tuple[float, str]:
    quantity = parse_quantity(f"{format_number(value, 'count')} {unit}")
    return quantity.value, quantity.unit or "count"


def _escaped(value: object) -> str:
    if type(value) is int:
        return str(value)
    text = as_text(value)
    escaped = escape(text)
    if escaped == text:
        _remember(_plain, text, text)
    return escaped


def _remember(memory: dict[str, str], key: str, text: str) -> None:
    if len(key) <= _MAX_REMEMBERED_SIZE:
        if len(memory) >= _MAX_REMEMBERED:
            memory.clear()
        memory[key] = text
