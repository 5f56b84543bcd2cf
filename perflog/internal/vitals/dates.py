"""The rules that go by dates: the host's certificate, the CRLs and the clock."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from perflog.internal.diagnoses.table import Severity
from perflog.internal.vitals.samples import CLOCK_SLACK_SECONDS, DAY, MINUTE, Samples, Trace
from perflog.internal.vitals.watch import Sign, Trouble
from perflog.internal.words import duration

#: Certificates that renew themselves do so with 30 days left, and ARC's test CA gives 30 in all.
_LIFETIME_SECONDS: tuple[tuple[Severity, int], ...] = (
    ("critical", 2 * DAY),
    ("warning", 14 * DAY),
    ("notice", 28 * DAY),
)
#: Of a hundred CAs, one or two cannot be reached at any time. More than that is this host's fault.
_WARNING_CRL_SHARE, _CRITICAL_CRL_SHARE = 0.1, 0.25
#: Tokens and new proxies allow for five minutes' difference.
_OFFSET_SECONDS: tuple[tuple[Severity, int], ...] = (
    ("critical", 5 * MINUTE),
    ("warning", MINUTE),
    ("notice", CLOCK_SLACK_SECONDS),
)


def certificates(samples: Samples) -> Iterator[Sign]:
    for lifetime in samples.named("certlifetime"):
        place = {"path": lifetime.params.get("path", "")}
        yield Sign("expiring", "certlifetime", place, lifetime.times, partial(_expiry, lifetime), 1)


def _expiry(lifetime: Trace, index: int, ease: float) -> Trouble | None:
    left = lifetime.values[index]
    severity = next((name for name, least in _LIFETIME_SECONDS if left < least), None)
    figures = {"how": "expiring" if left > 0 else "expired", "time": duration(abs(left))}
    return severity and Trouble(severity, figures)


def crls(samples: Samples) -> Iterator[Sign]:
    if not (expired := samples.latest("crls", state="expired")):
        return
    expiring, valid = (samples.reader("crls", state=state) for state in ("expiring", "valid"))

    def assess(index: int, ease: float) -> Trouble | None:
        time = expired.times[index]
        gone, going = expired.values[index], expiring(time) or 0
        total = gone + going + (valid(time) or 0)
        is_widespread = going + gone >= max(_WARNING_CRL_SHARE * total / ease, 1)
        if not (gone or is_widespread):
            return None
        severity: Severity = "warning" if is_widespread else "notice"
        if gone * ease >= _CRITICAL_CRL_SHARE * total:
            severity = "critical"
        figures = {"how": "expired" if gone else "expiring", "count": f"{gone or going:.0f}"}
        return Trouble(severity, {**figures, "total": f"{total:.0f}"})

    yield Sign("expiring", "crls", {}, expired.times, assess)


def clock(samples: Samples) -> Iterator[Sign]:
    """A host records its offset while its clock is wrong, and once when it is right again."""
    if not (offsets := samples.latest("clockoffset")):
        return

    def assess(index: int, ease: float) -> Trouble | None:
        return clock_trouble(offsets.values[index], ease)

    yield Sign("clock", "clockoffset", {}, offsets.times, assess, 1)


def clock_trouble(offset: float, ease: float = 1) -> Trouble | None:
    """What is wrong with a clock that is so many seconds ahead."""
    if abs(offset) < CLOCK_SLACK_SECONDS:
        return None
    severity = next(name for name, most in _OFFSET_SECONDS if abs(offset) * ease >= most)
    way = "ahead of" if offset > 0 else "behind"
    return Trouble(severity, {"offset": duration(abs(offset)), "way": way})
