"""What a page's URL asks for. Every filter lives there, so that any view can be shared."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import urlencode

from perflog.internal.errors import UsageError
from perflog.internal.query.filter import Filter, parse_filter
from perflog.internal.times import parse_when
from perfstore.findings.scope import Scope
from perfstore.http.view import View

_CARRIED = ("since", "until", "where")
#: Names in links are cut to this length, since a host can send one far longer than any URL.
_MAX_NAME = 500


@dataclass
class Question:
    query: dict[str, str]
    #: Set once the caller is admitted. The page that refuses a caller has none.
    store: View = field(init=False)

    def text(self, name: str) -> str:
        return self.query.get(name, "").strip()

    def required(self, name: str, what: str) -> str:
        if not self.text(name):
            raise UsageError(f"This page needs {what}. Choose one on the fleet page.")
        return self.text(name)

    def time(self, name: str) -> datetime | None:
        try:
            return parse_when(self.text(name), UTC) if self.text(name) else None
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None

    @cached_property
    def where(self) -> Filter | None:
        return parse_filter(self.text("where")) if self.text("where") else None

    @cached_property
    def period(self) -> Scope:
        """The period alone. Pages apply `where` to their timings, but not to the load."""
        return Scope.of(self.store, self.time("since"), self.time("until"))

    def link(self, path: str, **params: str | None) -> str:
        """A link to another page, for the same period and filter unless `params` says otherwise."""
        given = {name: text and text[:_MAX_NAME] for name, text in params.items()}
        wanted = {**{name: self.text(name) for name in _CARRIED}, **given}
        query = urlencode({name: text for name, text in wanted.items() if text})
        return f"{path}?{query}" if query else path

    def job_link(self, jobid: str) -> str:
        """A link to all of a job's records, whatever this page's period and filter."""
        return self.link("/job", id=jobid, **dict.fromkeys(_CARRIED))
