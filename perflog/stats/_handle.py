"""The handle, which gathers a period's stats and sends them to statsd and the perflog file."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from functools import partial
from time import monotonic
from typing import Any

from perflog.internal.records.line import as_text
from perflog.internal.writing.appender import appender_for
from perflog.internal.writing.guest import EXHAUSTED, FlushThread, deliver_reports, drain, exclusive
from perflog.internal.writing.logger import get_logger
from perflog.internal.writing.switch import switch
from perflog.internal.writing.timer import Timer
from perflog.stats import _wire
from perflog.stats._server import current_server
from perflog.stats._tally import Tally, finite

MAX_NAMES = 10_000

#: Every gauge is sent again after this many seconds, in case its datagram was lost.
RESEND_AFTER = 60.0

# Amounts are added up, and timings sent, once this many wait. That bounds memory, and keeps a
# burst of datagrams within a server's receive buffer.
_MAX_WAITING = 1000

_ASK_AGAIN_AFTER = 1.0


class Stats:
    """Counters, gauges and timings of one system; `get` makes one. No call raises or waits."""

    #: The amounts of the counters that the flush thread is sure to flush.
    _counters: dict[str, deque[Any]]

    def __init__(self, system: str) -> None:
        self._system = system
        self._prefix: str | None = None
        self._period = 1.0
        self._log = get_logger(system, buffered=True)
        self._appender = appender_for(system)
        self._start_afresh()

    def count(self, name: str, amount: float = 1) -> None:
        """Add to a counter, of which each period's sum is sent."""
        try:
            amounts = self._counters.get(name) if type(name) is str else None
            if amounts is not None:
                amounts.append(amount)
                if len(amounts) > _MAX_WAITING and (tally := self._find(name)):
                    self._add_up(tally)
            elif self._has_sink() and (tally := self._find(name)):
                tally.amounts.append(amount)
                if self._deferred(tally) and len(self._counters) < 2 * MAX_NAMES:
                    self._counters[name] = tally.amounts
                    if not self._flush_thread.running:  # It stopped just now.
                        self._counters = {}
        except EXHAUSTED:
            return

    def gauge(self, name: str, level: float) -> None:
        """Set a gauge, of which each period's last level is sent."""
        self._move(name, level, 0)

    def inc(self, name: str, amount: float = 1) -> None:
        """Raise a gauge. It starts at 0, and is never forgotten."""
        self._move(name, amount, 1)

    def dec(self, name: str, amount: float = 1) -> None:
        """Lower a gauge."""
        self._move(name, amount, -1)

    def timing(self, name: str, seconds: float) -> None:
        """Record a duration. Every one is kept."""
        self._timed(name, seconds, {})

    def timer(self, name: str) -> Timer:
        """Time a `with` block, or each call of a decorated function."""
        return Timer(partial(self._timed, name), {})

    def flush(self) -> None:
        """Send now all that has been gathered."""
        self._tick()

    def _configure(self, prefix: str | None, period: float | None) -> None:
        appender_for(self._system)  # Notices a change to the environment.
        self._off_until = 0.0
        if prefix not in (None, self._prefix):
            if self._tallies:
                self.flush()
                self._resend_at = 0.0  # The server has no gauge under the new names.
            self._prefix = prefix
        if period is not None and period != self._period:
            self._period, self._counters = period, {}
            self._log = get_logger(self._system, buffered=period > 0)
            self._flush_thread.set_interval(period or RESEND_AFTER)
            if self._tallies:
                self.flush()

    def _start_afresh(self) -> None:
        self._tallies: dict[str, Tally] = {}
        self._counters = {}
        self._dropped: deque[int] = deque()
        self._off_until = 0.0
        self._resend_at = monotonic() + RESEND_AFTER
        self._flush_thread = FlushThread(self._tick, self._finish, self._period or RESEND_AFTER)

    def _move(self, name: str, amount: float, sign: int) -> None:
        try:
            number = finite(amount)
            if number is None:
                self._drop("invalid", "a gauge's value is not a finite number")
            # Followed with no sink too, so that the level is right when reporting is switched on.
            elif tally := self._find(name):
                with exclusive():
                    tally.move(number * (sign or 1), relative=bool(sign))
                if self._has_sink():
                    self._deferred(tally)
        except EXHAUSTED:
            return

    def _timed(self, name: str, seconds: float, params: dict[str, object]) -> None:
        try:
            if not self._has_sink():
                return
            number = finite(seconds)
            if number is None or not 0 <= number < 1e300:
                self._drop("invalid", "a timing is negative, or not a finite number")
            elif tally := self._find(name):
                # At once, so that the record has the time at which the work ended.
                self._log.timing(tally.name, number, params=params or None, type="timing")
                tally.timings.append(number)
                if self._deferred(tally) and len(tally.timings) >= _MAX_WAITING:
                    with exclusive():
                        self._send(self._timings(tally))
        except EXHAUSTED:
            return

    def _has_sink(self) -> bool:
        if self._flush_thread.running:
            return True
        if monotonic() < self._off_until:
            return False
        if current_server() or switch.settings().directory:
            return True
        self._off_until = monotonic() + _ASK_AGAIN_AFTER
        return False

    def _find(self, name: str) -> Tally | None:
        if not isinstance(name, str) or not name:
            self._drop("invalid", "a name is empty, or not a string")
            return None
        clean = _wire.clean_name(name if type(name) is str else as_text(name))
        tally = self._tallies.get(clean)
        if not tally and len(self._tallies) < MAX_NAMES:
            tally = self._tallies.setdefault(clean, Tally(clean))
        elif not tally:
            self._drop("toomanynames", f"more than {MAX_NAMES} names, such as {clean}")
        return tally

    def _deferred(self, tally: Tally) -> bool:
        """Leave `tally` to the flush thread if that may be done, and otherwise send it now."""
        # With no period, only a gauge needs the thread, to be sent again.
        flushing = (self._period or tally.level is not None) and self._flush_thread.start()
        if flushing and self._period:
            return True
        self._flush_thread.call_at_exit()
        self._flush([tally])
        return False

    def _add_up(self, tally: Tally) -> None:
        with exclusive():
            if (total := self._take_count(tally)) is not None:
                tally.amounts.append(total)

    def _take_count(self, tally: Tally) -> float | None:
        total, invalid = tally.take_count()
        if invalid:
            self._drop("invalid", f"an amount for {tally.name} is not a finite number", invalid)
        return total

    def _tick(self) -> bool:
        """Flush everything, and return whether there is still a sink."""
        try:
            has_sink = bool(current_server() or switch.settings().directory)
            if not has_sink:
                self._counters = {}
            # The margin is for a thread that wakes a moment early.
            resend = monotonic() >= self._resend_at - 0.1
            if resend and has_sink:
                self._resend_at = monotonic() + RESEND_AFTER
            self._flush(list(self._tallies.values()), gauges=has_sink, resend=resend)
        except EXHAUSTED:
            return True
        return has_sink

    def _finish(self) -> None:
        self._counters = {}
        self._tick()
        if server := current_server():
            server.finish()

    def _flush(
        self, tallies: Iterable[Tally], *, gauges: bool = True, resend: bool = False
    ) -> None:
        messages: list[str] = []
        with exclusive():
            for tally in tallies:
                if tally.amounts and (total := self._take_count(tally)) is not None:
                    self._log.value(tally.name, total, type="count")
                    messages.append(_wire.counter(self._wire_name(tally.name), total))
                if gauges and tally.level is not None and (tally.changed or resend):
                    tally.changed = False
                    self._log.value(tally.name, tally.level, type="gauge")
                    messages.append(_wire.gauge(self._wire_name(tally.name), tally.level))
                if tally.timings:
                    messages += self._timings(tally)
            if dropped := sum(drain(self._dropped, [])):
                messages.append(_wire.counter(self._wire_name("recordslost"), dropped))
            self._send(messages)
            self._log.flush()
        deliver_reports()

    def _timings(self, tally: Tally) -> list[str]:
        timings = drain(tally.timings, [])
        if not current_server():
            return []
        name = self._wire_name(tally.name)
        return [_wire.timing(name, seconds) for seconds in timings]

    def _send(self, messages: list[str]) -> None:
        if messages and (server := current_server()):
            server.send(messages)

    def _wire_name(self, name: str) -> str:
        default = _wire.default_prefix(switch.settings().host, self._system)
        return _wire.wire_name(default if self._prefix is None else self._prefix, name)

    def _drop(self, reason: str, detail: str, count: int = 1) -> None:
        if self._has_sink():
            self._dropped.append(count + sum(drain(self._dropped, [])))
            self._flush_thread.call_at_exit()
            self._appender.lose(reason, detail, count)
