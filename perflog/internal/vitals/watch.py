"""Turns what a rule says of each reading into spells of trouble, which do not flap.

Four things keep a spell steady:

1. It begins only with two bad readings in a row, unless one leaves no doubt.
2. While it lasts, the rule's limits are eased, so a value that hovers at one changes nothing.
3. Its severity rises at once, and falls only when two readings in a row agree.
4. It ends only with good readings, and needs more of them if the trouble has come and gone.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from perflog.internal.diagnoses.table import SEVERITIES_WORST_FIRST, Severity

#: During a spell, a value must be this many times better than a limit to count as past it.
_EASE = 1.3
#: A trouble has come and gone if it began twice within so many readings, which are two hours'.
_RELAPSE_READINGS = 24
_CALM_READINGS_AFTER_RELAPSE = 12


class Trouble(NamedTuple):
    """What is wrong at one reading."""

    severity: Severity
    #: In words, for the table of diagnoses.
    figures: dict[str, str]
    #: Whether this one reading leaves no doubt.
    is_sure: bool = True
    #: When it began, if the reading itself tells.
    since: float | None = None


class Sign(NamedTuple):
    """One rule, applied to one thing on a host."""

    kind: str
    metric: str
    params: dict[str, str]
    #: The times of the readings.
    times: Sequence[float]
    #: Takes a reading's index and a factor to ease the limits by. It may look at no later reading.
    assess: Callable[[int, float], Trouble | None]
    #: How many good readings in a row end a spell.
    calm_readings: int = 2
    #: Whether another sign stands for the same thing, so that this one only sees a spell out.
    is_spare: bool = False

    def is_bad(self, index: int) -> bool:
        """Whether that reading would keep a spell going."""
        return self.assess(index, _EASE) is not None


class Spell(NamedTuple):
    onset: float
    #: The latest, with the severity that holds.
    trouble: Trouble
    ended: float | None = None


def spells(sign: Sign, since: float, lasting: Spell | None = None) -> Iterator[Spell]:
    """The spells that were in force at or after `since`. `lasting` is one that was known to last,
    which is always given again.
    """
    sign = sign._replace(assess=cache(sign.assess))
    times, assess, is_bad = sign.times, sign.assess, sign.is_bad
    first_new = start = bisect_left(times, since)
    resume = None
    if lasting:
        # An onset may be dated before the first bad reading, and those between are no recovery.
        onset = bisect_left(times, lasting.onset)
        first_bad = next(filter(is_bad, range(onset, len(times))), onset)
        # It is taken up at its last bad reading, from which the good ones are counted.
        earliest = max(first_bad, start - _CALM_READINGS_AFTER_RELAPSE)
        resume = next(filter(is_bad, range(start - 1, earliest, -1)), earliest)
        start = min(start, resume)
    while start and start != resume and is_bad(start - 1):
        start -= 1

    spell, calm, last_end = None, 0, 0.0
    for index in range(start, len(times)):
        if index == resume:
            spell, calm = lasting, 0
        if spell is None:
            trouble = None if sign.is_spare else assess(index, 1)
            follows = bool(trouble and index and assess(index - 1, 1))
            if trouble and (trouble.is_sure or follows or index == 0):
                began = times[index - follows] if trouble.since is None else trouble.since
                spell, calm = Spell(max(began, last_end), trouble), 0
        elif spell is lasting and index < first_new and is_bad(index):
            calm = 0  # Its severity has taken in this reading already.
        elif eased := assess(index, _EASE):
            before = assess(index - 1, _EASE) if index else None
            worse = min(eased, before or eased, key=rank)
            held = max(spell.trouble, worse, key=rank)
            spell, calm = Spell(spell.onset, _severe_as(eased, held, assess(index, 1))), 0
        else:
            calm += 1
            if calm >= _calm_needed(sign, index - calm):
                last_end = max(times[index - calm + 1], spell.onset)
                if times[index] >= since or (lasting and lasting.onset == spell.onset):
                    yield spell._replace(ended=last_end)
                spell = None
    if unended := (lasting if resume == len(times) else spell):
        yield unended


def _calm_needed(sign: Sign, last_bad: int) -> int:
    recent = list(map(sign.is_bad, range(max(last_bad - _RELAPSE_READINGS, 0), last_bad + 1)))
    beginnings = sum(bad and not before for before, bad in zip([False, *recent], recent))
    has_relapsed = beginnings > 1 and sign.calm_readings > 1
    return _CALM_READINGS_AFTER_RELAPSE if has_relapsed else sign.calm_readings


def _severe_as(latest: Trouble, held: Trouble, strict: Trouble | None) -> Trouble:
    """Today's figures. Eased limits may hold a severity, but only the strict ones raise it."""
    return (strict or latest)._replace(severity=min(held, strict or held, key=rank).severity)


def rank(trouble: Trouble) -> int:
    """A key that sorts the worst first."""
    return SEVERITIES_WORST_FIRST.index(trouble.severity)


#: Rows of a severity, a share and an amount, worst first.
Limits = Sequence[tuple[Severity, float, float]]


def scarcity(limits: Limits, left: float, total: float, ease: float) -> Severity | None:
    """The severity of the first row whose share of `total` and amount both exceed what is left."""
    return next(
        (name for name, share, most in limits if left < ease * min(share * total, most)), None
    )
