"""Times, durations and zones as people type and read them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, time, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from perflog.internal.errors import UsageError

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)

_SECONDS = {
    name: seconds
    for names, seconds in (
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 7 * 86400),
        ("mo month months", 30 * 86400),
        ("y year years", 365 * 86400),
    )
    for name in names.split()
}
_TERM = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([a-z]{1,7}) ?")
_MAX_DURATION = timedelta(days=36500)
_CLOCK = r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?"
_DAY_AND_CLOCK = re.compile(rf"(?:(today|yesterday|tomorrow) ?)?(?:{_CLOCK})?")
_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
_DAYS_AHEAD = {"yesterday": -1, "tomorrow": 1}
#: A date with no year that lies further ahead than this is last year's.
_MAX_AHEAD = timedelta(days=31)
_HALF_A_YEAR = timedelta(days=182)
_OFFSET = re.compile(r"([+-])([01][0-9]|2[0-3]):?([0-5][0-9])")
#: A time of day and then a zone as we print one: `CET`, `-03`, `UTC+01:00` or `Europe/Oslo`.
_WITH_ZONE = re.compile(
    r"(.*:[0-9]{2}) ((?!gmt)[a-z]{2,4}t|msk|wib|wita|[+-][0-9]{2}|utc[+-][0-9:]{5}|\w+/[a-z_/-]+)"
    r"( [0-9]{4})?"
)
#: What a refused time looks like, in lower case, and what to tell its writer.
_LIKELY_CAUSES = (
    (r"^[0-9]{1,2}[-./][0-9]{1,2}[-./][0-9]{2}", "put the year first, then the month"),
    (r"^[0-9]{10}$", "write @ before seconds since 1970"),
    (r"[0-9] ?[ap]m\b", "use the 24-hour clock"),
    (
        r":[0-9]{2} ?(?!utc|gmt)[a-z]{2,3}t\b|(?:utc|gmt) ?[+-]",
        "write the zone as an offset, such as +01:00",
    ),
)


def moment(when: datetime, zone: tzinfo | None = timezone.utc, now: datetime | None = None) -> str:
    """`28 Dec 09:30 CET`: the one way to print a time for people.

    As with `ls -l`, a time that is over six months from now has its year.
    A `zone` of `None` is this host's.
    """
    return f"{calendar_day(when, zone, now)} {when.astimezone(zone):%H:%M %Z}"


def calendar_day(
    when: datetime, zone: tzinfo | None = timezone.utc, now: datetime | None = None
) -> str:
    """`28 Dec` or `28 Dec 2025`: a `moment` without its time of day."""
    local = when.astimezone(zone)
    is_far = abs(when - (now or datetime.now(timezone.utc))) > _HALF_A_YEAR
    return f"{local.day} {local:%b}" + f" {local.year}" * is_far


def parse_duration(text: str) -> timedelta:
    """Read `90s`, `1h30m` or `2 days`. A bare number is seconds. The result is above zero."""
    words = " ".join(text.lower().split())
    if re.fullmatch(r"[0-9.]+", words):
        words += "s"
    seconds, index = 0.0, 0
    while (term := _TERM.match(words, index)) and term[2] in _SECONDS:
        seconds += float(term[1]) * _SECONDS[term[2]]
        index = term.end()
    if index < len(words) or not 1e-6 <= seconds <= _MAX_DURATION.total_seconds():
        raise UsageError(f"{text[:40]!r} is not a duration such as 30s, 5m, 1h30m or 7d")
    return timedelta(seconds=seconds)


def parse_step(text: str) -> timedelta:
    """A duration to group by, which is a whole number of seconds."""
    _refuse_capital_m(text)
    step = parse_duration(text)
    if step.microseconds:
        raise UsageError(f"{text[:40]!r} is not a whole number of seconds")
    return step


def _refuse_capital_m(text: str) -> None:
    # Grafana and Elasticsearch write a month so. Nobody means 30 months by 30M.
    # Beside hours or seconds, as in 1H5M, it can only be minutes.
    match = re.search(r"(?<![0-9.])([0-9]{1,2}(?:\.[0-9]{1,9})?) ?M(?![A-Za-z])", text)
    if match and float(count := match[1]) <= 24 and not re.search("[0-9] ?[HhSs]", text):
        raise UsageError(
            f"{text[:40]!r} is unclear: write {count}m for minutes or {count}mo for months"
        )


def parse_when(text: str, zone: tzinfo | None = None, now: datetime | None = None) -> datetime:
    """Read `2h` (ago), `yesterday`, `09:30`, a date or ISO 8601, as a time in UTC.

    `zone`, by default this host's, is for a time that names none.
    """
    zone = zone or find_zone(None)
    now = (now or datetime.now(timezone.utc)).astimezone(timezone.utc)
    _refuse_capital_m(text)
    words = " ".join(text.lower().split())
    if words == "now":
        return now
    with suppress(ValueError, ArithmeticError):
        if match := _WITH_ZONE.fullmatch(words[:100]):
            # A fixed offset, so that a change of the clocks in `zone` cannot move the time.
            fixed = timezone(now.astimezone(zone).utcoffset() or timedelta())
            wall = parse_when(match[1] + (match[3] or ""), fixed, now).astimezone(fixed)
            return _in_zone(wall, match[2], zone)
        if words and (match := _DAY_AND_CLOCK.fullmatch(words)):
            day = now.astimezone(zone).date() + timedelta(days=_DAYS_AHEAD.get(match[1], 0))
            hour, minute, second = (int(part or 0) for part in match.groups()[1:])
            return datetime.combine(day, time(hour, minute, second), zone).astimezone(timezone.utc)
        if re.fullmatch(r"@[0-9]{1,11}(\.[0-9]{1,9})?", words):
            return EPOCH + timedelta(seconds=float(words[1:]))
        if re.match(r"[0-9]{4}[-/]|[0-9]{8}(t|$)", words):
            return parse_instant(text, zone)
        if words[-1:].isalpha():  # A bare number could be a year, a day or seconds.
            with suppress(UsageError):
                return now - parse_duration(re.sub(r"^(now ?)?- ?| ago$", "", words))
        return _spelt_date(words, zone, now)
    raise _not_a_time(text, "2h, yesterday, 09:30, 2026-12-25 or 2026-12-25T09:30:00Z")


def _in_zone(wall: datetime, name: str, usual: tzinfo) -> datetime:
    """The time at which the clocks of the zone called `name` show `wall`.

    An abbreviation means what it does in the `usual` zone. If that does not use it, all the zones
    that do must agree: CET has one meaning, but CST has three. Otherwise this raises `ValueError`.
    """
    if not name.isalpha():
        named = guess_zone(f"{name}:00" if name[0] in "+-" else name)
        return wall.replace(tzinfo=named).astimezone(timezone.utc)

    def readings(zones: Iterable[tzinfo]) -> set[datetime]:
        times = (wall.replace(tzinfo=zone, fold=fold) for zone in zones for fold in (0, 1))
        return {each.astimezone(timezone.utc) for each in times if f"{each:%Z}".lower() == name}

    (only,) = readings([usual]) or readings(map(ZoneInfo, _zone_names()))
    return only


def _not_a_time(text: str, examples: str) -> UsageError:
    words = text.strip().lower()[:100]
    causes = [f": {cause}" for pattern, cause in _LIKELY_CAUSES if re.search(pattern, words)]
    return UsageError(f"{text[:40]!r} is not a time such as {examples}{''.join(causes[:1])}")


def parse_instant(text: str, zone: tzinfo) -> datetime:
    """Read ISO 8601 as a time in UTC. `zone` is for a time with no offset."""
    from dateutil.parser import isoparse

    words = re.sub(r" ?(UTC|GMT)$", "Z", " ".join(text.upper().split())).replace("/", "-")
    words = re.sub(r"(?<=[-T ])([0-9])(?![0-9])", r"0\1", words)  # People type 2026-1-5 9:30.
    # dateutil would take the offset in 2026-12-25+01:00 for the time of day.
    words = re.sub(r"^([0-9]{4}-?[0-9]{2}-?[0-9]{2})(?= ?[+Z]| -)", r"\1T00:00", words)
    try:
        parsed = isoparse(re.sub(r" (?=[+-])", "", words))
        return parsed.replace(tzinfo=parsed.tzinfo or zone).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        raise _not_a_time(text, "2026-12-25T09:30:00Z") from None


def _spelt_date(words: str, zone: tzinfo, now: datetime) -> datetime:
    """Read `25 Dec 2026 09:30` and its like. Raises `ValueError` where dateutil would guess."""
    from dateutil.parser import parse

    words = re.sub(r" (utc|gmt)(?! ?[+-])", " z", words)
    year = now.astimezone(zone).year
    parsed = parse(words, default=datetime(year, 1, 1, tzinfo=zone))
    if parsed > now + _MAX_AHEAD:
        parsed = parse(words, default=datetime(year - 1, 1, 1, tzinfo=zone))
    # The month must be a name, since 01/02/2026 has two readings, and a year has four digits.
    short_numbers = re.findall(r"(?<![0-9])[0-9]{1,2}(?![0-9])", re.sub(_CLOCK, "", words))
    if not _MONTH.search(words) or list(map(int, short_numbers)) != [parsed.day]:
        raise ValueError(words)
    if parsed.year < EPOCH.year:  # As in Dec 25 0930.
        raise ValueError(words)
    return parsed.astimezone(timezone.utc)


def find_zone(name: str | None) -> tzinfo:
    """The zone with an IANA name or an offset such as `+01:00`. `None` is this host's."""
    if name is None:
        from dateutil import tz

        return tz.tzlocal()
    if name.upper() in ("UTC", "Z"):  # Needs no zone database.
        return timezone.utc
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3]))
        return timezone(-offset if match[1] == "-" else offset)
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_+/-]{0,63}", name):
        with suppress(KeyError, OSError, ValueError):
            return ZoneInfo(name)
    cause = ": letter case counts" if "/" in name and name.islower() else ""
    raise UsageError(f"{name[:64]!r} is not a time zone such as Europe/Oslo, UTC or +01:00{cause}")


def guess_zone(text: str) -> tzinfo:
    """As `find_zone`, but in any letter case, and also by its city or as `UTC+01:00`.

    This is for what a reader types. A name that is stored or sent must be an exact one.
    """
    wanted = "_".join(text.lower().split())
    # A URL turns the plus sign of an offset into a space.
    if match := re.fullmatch(r"(?:utc)?[_+]?(-?)([0-9]{2}:[0-9]{2})", wanted):
        return find_zone((match[1] or "+") + match[2])
    with suppress(UsageError):
        return find_zone(text)
    names = [name for name in _zone_names() if f"/{name.lower()}".endswith(f"/{wanted}")]
    return find_zone(min(names, key=lambda name: (name.count("/") != 1, name), default=text))


@cache
def _zone_names() -> set[str]:
    return available_timezones()


def host_zone_name() -> str:
    """This host's zone for another host's `find_zone`: its name, or else its present offset."""
    import logging

    import tzlocal

    # tzlocal warns of a stale /etc/timezone, which cron would mail after every run.
    logging.getLogger("tzlocal").setLevel(logging.ERROR)
    now = datetime.now().astimezone()
    with suppress(KeyError, ValueError, UsageError):
        name = tzlocal.get_localzone_name() or ""
        # tzlocal names the system's zone even where TZ overrides it with a POSIX rule.
        if now.astimezone(find_zone(name)).utcoffset() == now.utcoffset():
            return name
    offset = f"{now:%z}"
    return f"{offset[:3]}:{offset[3:5]}"
