"""What a page's URL asks for. Every choice lives there, so that any view can be shared."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property, partial
from urllib.parse import urlencode

from perflog.internal.errors import UsageError
from perflog.internal.query.algebra import EVERYTHING, NOTHING, given
from perflog.internal.query.filter import Filter, comparisons, parse_filter
from perflog.internal.query.printer import filter_text
from perflog.internal.records.units import as_number
from perflog.internal.times import guess_zone, parse_when
from perfstore.findings import Report
from perfstore.index import Selection
from perfstore.query.releases.upgrades import DEFAULT_LENGTH
from perfstore.query.scope import PARTIAL, YEARS, Scope
from perfstore.questions.view import View
from perfstore.rollups import HOLDING

#: What every link hands on to the next page.
CARRIED = ("since", "until", "where", "tz")
#: What says which host, metric or job a page is about.
SUBJECT: tuple[str, ...] = ("name", "id", "host", "uid", "system", "unit", "by", "metric", "sort")
SUBJECT += ("from", "to", *HOLDING)
#: Names in links are cut to this length, since a host can send one far longer than any URL.
_MAX_NAME = 500
_INSTANT = re.compile(r"[0-9-]{10}T[0-9:.]{5,15}Z")


@dataclass
class Question:
    path: str
    query: dict[str, str]
    #: Set once the caller is admitted. The page that refuses a caller has none.
    store: View = field(init=False)

    def text(self, name: str) -> str:
        return self.query.get(name, "").strip()

    def required(self, name: str, what: str) -> str:
        if not self.text(name):
            raise UsageError(f"This page needs {what}. Choose one on the fleet page.")
        return self.text(name)

    def skip(self, rows: int) -> int:
        """How many of so many rows a paged list passes over. It always shows the last."""
        return max(0, min(int(as_number(self.text("skip")) or 0), rows - 1))

    def time(self, name: str) -> datetime | None:
        zone = self.zone
        try:
            time = parse_when(self.text(name), zone, self.now) if self.text(name) else None
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None
        if time and time.year not in YEARS:
            raise UsageError(f"{name}: a time must lie between {YEARS[0]} and {YEARS[-1]}")
        if time and name == "until" and ":" not in self.text(name) and time == self.time("since"):
            # From a day to the same day is all of that day.
            local = time.astimezone(zone)
            if (local.hour, local.minute, local.second, local.microsecond) == (0, 0, 0, 0):
                return (local + timedelta(days=1)).astimezone(UTC)
        return time

    def typed(self, name: str) -> str:
        """A time for its box. Links have times in UTC, but a box shows them in the page's zone."""
        with suppress(UsageError):
            if _INSTANT.fullmatch(self.text(name)) and (time := self.time(name)):
                local = time.astimezone(self.zone)
                comes_twice = local.utcoffset() != local.replace(fold=1 - local.fold).utcoffset()
                return f"{local:%Y-%m-%d %H:%M:%S}" + f" {local:%z}" * comes_twice
        return self.text(name)

    @cached_property
    def now(self) -> datetime:
        return datetime.now(UTC)

    @cached_property
    def zone(self) -> tzinfo:
        return guess_zone(self.text("tz") or "UTC")

    @property
    def browsers_zone(self) -> str:
        """The zone as a browser spells it: a name, `UTC` or `+01:00`."""
        return str(self.zone).removeprefix("UTC") or "UTC"

    @cached_property
    def where(self) -> Filter | None:
        """The filter, whose times are read as `since` and `until` are."""
        read_time = partial(parse_when, zone=self.zone, now=self.now)
        return parse_filter(self.text("where"), read_time) if self.text("where") else None

    @cached_property
    def fixed_where(self) -> str:
        """The filter as text that means the same in any zone, and on any day."""
        terms = comparisons(self.where or EVERYTHING)
        has_times = any(isinstance(term.operand, datetime) for term in terms)
        return filter_text(self.where) if self.where and has_times else self.text("where")

    @cached_property
    def carried(self) -> dict[str, str]:
        """What goes along to another page, which is nothing that would be refused there too."""
        sound = []
        with suppress(UsageError):
            sound += ["tz"] * bool(self.zone)
            with suppress(UsageError):
                sound += ["where"] * bool(self.where)
            since, until = self.time("since"), self.time("until")
            sound += ["since", "until"] * (not since or since < (until or self.now))
        return {name: self.text(name) for name in CARRIED if name in sound and self.text(name)}

    @cached_property
    def period(self) -> Scope:
        """The period alone. Pages apply `where` to their timings, but not to the host's samples."""
        length = DEFAULT_LENGTH if self.path == "/releases" else timedelta(days=1)
        return Scope.of(self.store, self.time("since"), self.time("until") or self.now, length)

    @property
    def ends_now(self) -> bool:
        return self.period.until >= self.now

    def allows(self, host: str) -> bool:
        """Whether the filter can match any record that this host has in the period."""
        if self.where is None:
            return True
        versions = self._all_versions.get(host) or [None]
        return any(given(self.where, host=host, version=each) != NOTHING for each in versions)

    def last_versions(self, hosts: list[str] | None = None) -> dict[str, str | None]:
        """What each host ran when the period ended, which is the version that pages give it."""
        return {host: names[-1] for host, names in self._versions(hosts).items()}

    @cached_property
    def _all_versions(self) -> dict[str, list[str | None]]:
        return self._versions(None)

    def _versions(self, hosts: list[str] | None) -> dict[str, list[str | None]]:
        """What each host ran in the period. Its first known version goes back for ever."""
        since, until = self.period.since, self.period.until
        found: dict[str, list[str | None]] = {}
        for host, history in self.store.versions(hosts).items():
            first = max(0, sum(each.since <= since for each in history) - 1)
            later = (each.name for each in history[first + 1 :] if each.since < until)
            found[host] = [history[first].name, *later]
        return found

    @property
    def unheeded(self) -> list[str]:
        """The fields that the filter tests, but that narrow no finding."""
        tested = {term.name for term in comparisons(self.where or EVERYTHING) if not term.is_param}
        return [name for name in PARTIAL if name in tested]

    def report(
        self, hosts: list[str] | None = None, host: str | None = None, *, is_whole: bool = False
    ) -> Report:
        """The findings on some hosts, or on one. With `is_whole`, the filter is left out."""
        where = None if is_whole else self.where
        until = None if self.period.until == self.now else self.period.until
        return self.store.report(Selection(where, self.period.since, until, hosts), host)

    def link(self, path: str, /, **params: str | None) -> str:
        """A link to another page, for the same period and filter unless `params` says otherwise."""
        # A filter that is cut would select something else.
        given = {
            name: text if name == "where" else text and text[:_MAX_NAME]
            for name, text in params.items()
        }
        wanted = {
            **given,
            **{name: text for name, text in self.carried.items() if name not in given},
        }
        query = urlencode({name: text for name, text in wanted.items() if text}, safe=":/")
        return f"{path}?{query}" if query else path

    def here(self, **changes: str | None) -> str:
        """A link to this page with some of its parameters changed."""
        link = self.link(self.path, **{**{name: self.text(name) for name in SUBJECT}, **changes})
        if self.query.get("where") == "" and self.path == "/live":
            link += "&where=" if "?" in link else "?where="  # An empty one overrides the default.
        return link

    def between(self, since: datetime | None, until: datetime | None) -> str:
        """A link to this page for another period, whose times mean the same on any day."""
        return self.here(since=instant(since), until=instant(until), **self._fixed_filter())

    def in_utc(self) -> str:
        """A link to this page with no zone. A time of day stays the same moment."""
        timed = (name for name in ("since", "until") if ":" in self.carried.get(name, ""))
        times = {name: instant(self.time(name)) for name in timed}
        return self.here(tz=None, **times, **self._fixed_filter())

    def _fixed_filter(self) -> dict[str, str]:
        return {"where": self.fixed_where} if "where" in self.carried else {}

    def moves(self, focus: datetime | None = None) -> dict[str, str]:
        """Links that shift or zoom the period, for those who cannot drag. Zoom aims at `focus`."""
        since, until = self.period.since, self.period.until
        half = max((until - since) / 2, timedelta(seconds=4))
        room = max(timedelta(0), min(half, self.now - until))
        start = max(since, min((focus or since + half) - half / 2, until - half))
        moves = {
            "Earlier": self.between(since - half, until - half),
            "Later": self.between(since + room, until + room),
            "Zoom in": self.between(start, start + half),
            "Zoom out": self.between(since - 2 * half + room, until + room),
        }
        return {name: link for name, link in moves.items() if room or name != "Later"}


def instant(time: datetime | None) -> str | None:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S}Z" if time else None
