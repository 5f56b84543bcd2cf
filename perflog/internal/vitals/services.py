"""The rules for A-REX and its web service."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from statistics import median

from perflog.internal.vitals.samples import DEFAULT_WAKEUP_SECONDS, HOUR, MINUTE, Samples, Trace
from perflog.internal.vitals.watch import Sign, Trouble
from perflog.internal.words import duration

#: A sound A-REX can go two of its periods without a heartbeat. A busy one gets this much more.
_BUSY_SECONDS = 4 * MINUTE
#: So many starts within an hour are a fault, if the last of them is recent.
_MIN_STARTS, _RECENT_START_SECONDS = 3, 30 * MINUTE
#: A start this close to an edit of arc.conf or to a reboot was meant.
_MEANT_SECONDS = 10 * MINUTE
#: A web service that has not answered after this long hangs. One that is down refuses at once.
_HANGING_SECONDS = 5


def arex_down(samples: Samples) -> Iterator[Sign]:
    """A-REX's heartbeat is overdue, or its process is gone or suspended."""
    beats = samples.latest("arexheartbeat")
    running = samples.latest("arexprocess", state="running")
    suspended = samples.reader("arexprocess", state="suspended")
    period = samples.reader("wakeupperiod")
    # The process can be seen while the control directory hangs, and before the first heartbeat.
    known = [trace for trace in (beats, running) if trace]
    if not known:
        return
    times = list(known[0].times)
    if beats and running:
        times = sorted([*times, *(time for time in running.times if beats.near(time) is None)])

    @cache
    def usual_period() -> float:
        return _period_shown_by(samples.with_past(beats)) if beats else DEFAULT_WAKEUP_SECONDS

    def is_overdue(time: float, age: float) -> bool:
        # The default is tried first, which spares a sound host of 0.2.0 the reading of its past.
        if own := period(time):
            return age > 2 * own + _BUSY_SECONDS
        return age > 2 * DEFAULT_WAKEUP_SECONDS + _BUSY_SECONDS and (
            age > 2 * usual_period() + _BUSY_SECONDS
        )

    def assess(index: int, ease: float) -> Trouble | None:
        time, previous = times[index], times[max(index - 1, 0)]
        age = beats.near(time) if beats else None
        is_gone = running is not None and running.near(time) == 0
        if is_gone and running and age is not None and index and running.near(previous) == 0:
            # A heartbeat while no process was to be seen means that it runs out of our sight.
            is_gone = age >= time - previous
        overdue = age is not None and is_overdue(time, age)
        if not (overdue or is_gone):
            return None
        how = "suspended" if suspended(time) else "gone" if is_gone else "frozen"
        figures = {"how": how if running else "overdue"}
        if age is not None:
            figures["age"] = duration(age)
        # After a gap, as when the host has just booted, A-REX gets a sample's time to start.
        is_sure = overdue and time - previous < 2 * _BUSY_SECONDS
        return Trouble("critical", figures, is_sure, None if age is None else time - max(age, 0))

    yield Sign("down", "arexheartbeat", {}, times, assess)


def _period_shown_by(beats: Trace) -> float:
    """Release 0.2.0 records no `wakeupperiod`, but a heartbeat's age before the next shows it."""
    ages = beats.values
    last_ages = [age for age, after in zip(ages, ages[1:]) if after < age]
    # One or two may be outages.
    return max(median(last_ages) if len(last_ages) > 2 else 0, DEFAULT_WAKEUP_SECONDS)


def arex_restarting(samples: Samples) -> Iterator[Sign]:
    """A-REX starts again and again, and not because someone is changing its settings."""
    changes = samples.named("hostchange")
    meant = [
        time for trace in changes if trace.params.get("kind") != "restart" for time in trace.times
    ]
    starts = sorted(
        time
        for trace in samples.named("hostchange", kind="restart")
        for time in trace.times
        if all(abs(time - other) > _MEANT_SECONDS for other in meant)
    )
    if not (running := samples.latest("arexprocess", state="running")):
        return
    times = running.times

    def assess(index: int, ease: float) -> Trouble | None:
        now = times[index]
        recent = [time for time in starts if now - ease * HOUR < time <= now]
        if len(recent) < _MIN_STARTS or now - recent[-1] > _RECENT_START_SECONDS:
            return None
        figures = {"starts": str(len(recent)), "span": duration(max(now - recent[0], MINUTE))}
        is_constant = len(recent) >= 2 * _MIN_STARTS
        return Trouble("critical" if is_constant else "warning", figures, since=recent[0])

    yield Sign("restarting", "hostchange", {}, times, assess)


def service_down(samples: Samples) -> Iterator[Sign]:
    """The web service gave no answer to the sampler's request."""
    if not (answered := samples.latest("wsanswered")):
        return
    waited = samples.reader("wslatency")

    def assess(index: int, ease: float) -> Trouble | None:
        if answered.values[index] >= 0.5:
            return None
        hangs = (waited(answered.times[index]) or 0) >= _HANGING_SECONDS
        return Trouble("critical", {"how": "hangs" if hangs else "refuses"}, is_sure=False)

    yield Sign("unanswered", "wsanswered", {}, answered.times, assess)
