"""The output of plain `date` in any locale. dateutil knows only English month names."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo

from perflog.internal.reading.shapes.shape import YEARS, LineError

# How the months' names begin, in English and the languages of the countries with many CEs.
_MONTHS = (
    "jan jän ene gen tammi sty led янв січ",
    "feb fév fev helmi lut úno фев лют",
    "mar mär már maalis mrt bře мар бер",
    "apr ápr avr abr huhti kwi dub апр кві",
    "may maj máj mai mag mei touko kvě мая май тра",
    "jun jún juin giu kesä cze čen июн чер",
    "jul júl juil lug heinä lip čec июл лип",
    "aug aoû ago avg elo sie srp авг сер",
    "sep set szep syys wrz zář сен вер",
    "oct okt ott out loka paź říj окт жов",
    "nov marras lis ноя лис",
    "dec dez des déc dic joulu gru pro дек гру",
)
_BY_PREFIX = {prefix: month for month, row in enumerate(_MONTHS, 1) for prefix in row.split()}
#: Hours east of UTC, for the zone abbreviations that have only one meaning.
_ZONES = {"utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}

_CLOCK = re.compile(r"(?<!\S)([0-9]{1,2})[:.]([0-9]{2})[:.]([0-9]{2})(?![0-9])( [ap]m\b)?")
_OFFSET = re.compile(r"(?<!\S)([+-][0-9]{2}):?([0-9]{2})?(?!\S)")
_DOTTED = re.compile(r"\b([0-9]{1,2})\.([0-9]{1,2})\.([0-9]{4})\b")
_ISO = re.compile(r"\b([0-9]{4})-([0-9]{2})-([0-9]{2})\b")


def read_date(text: str, zone: tzinfo) -> datetime:
    """`Fri Dec 25 09:53:55 CET 2026` and its like, in UTC. `zone` serves if it names no other."""
    with suppress(ValueError, OverflowError):
        time = _parse(" ".join(text[:200].split()), zone).astimezone(timezone.utc)
        if time.year in YEARS:
            return time
    raise LineError("not a date in a known language and in this time zone, so its block is skipped")


def _parse(text: str, zone: tzinfo) -> datetime:
    lower = text.lower()
    clock = _CLOCK.search(lower)
    if clock is None:
        raise ValueError(text)
    hour = int(clock[1]) % 12 + 12 * (clock[4] == " pm") if clock[4] else int(clock[1])
    rest = _OFFSET.sub("", lower.replace(clock[0], ""))
    local = datetime(*_day(rest), hour, int(clock[2]), int(clock[3]), tzinfo=zone)
    if offset := _OFFSET.search(lower):
        minutes = int(offset[1][0] + (offset[2] or "0"))
        return local.replace(tzinfo=timezone(timedelta(hours=int(offset[1]), minutes=minutes)))
    for word in lower.split():
        for candidate in (local, local.replace(fold=1)):
            if word == (candidate.tzname() or "").lower():
                return candidate
        if word in _ZONES:
            return local.replace(tzinfo=timezone(timedelta(hours=_ZONES[word])))
    if re.search(r":[0-9]{2}(?: [AP]M)? [A-Z]{2,4}[TK]\b", text):  # Some other zone's name.
        raise ValueError(text)
    return local


def _day(text: str) -> tuple[int, int, int]:
    if match := _ISO.search(text):
        return int(match[1]), int(match[2]), int(match[3])
    if match := _DOTTED.search(text):
        return int(match[3]), int(match[2]), int(match[1])
    day, year = sorted(re.findall("[0-9]+", text), key=len)
    # Search from the end: the weekday comes first, and `mar` is Tuesday in several languages.
    for word in reversed(re.findall(r"[^\W0-9]+", text)):
        for size in range(len(word), 2, -1):
            if word[:size] in _BY_PREFIX:
                return int(year), _BY_PREFIX[word[:size]], int(day)
    raise ValueError(text)
