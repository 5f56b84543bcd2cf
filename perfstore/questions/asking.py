"""From a question's parameters as text to its answer as headers and bytes.

A question is a function of a `View` and of its parameters, by name, that returns an `Answer`. Its
signature says which parameters it takes, with their defaults. `selection` stands for three of
them: `where`, `since` and `until`.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from datetime import UTC, timedelta
from functools import partial
from typing import Any

from perflog.internal.errors import UsageError
from perflog.internal.query.filter import parse_filter
from perflog.internal.query.slips import filter_slips, name_slips, period_slips, why_empty
from perflog.internal.query.summary import parse_by
from perflog.internal.times import parse_duration, parse_step, parse_when
from perfstore.client._warnings import (
    HINTS_HEADER,
    LEFT_OUT_HEADER,
    WARNINGS_HEADER,
    sentences_header,
)
from perfstore.index import Selection
from perfstore.jobs.fields import parse_limit
from perfstore.questions import decisions, findings, job, records, releases
from perfstore.questions.answer import Answer, Chunks
from perfstore.questions.view import View

#: Every question, by its method and route.
QUESTIONS: dict[tuple[str, str], Callable[..., Answer]] = {
    ("GET", "/v1/records"): records.records,
    ("GET", "/v1/summary"): records.summary,
    ("GET", "/v1/export"): records.export,
    ("GET", "/v1/hosts"): records.hosts,
    ("GET", "/v1/rejected"): records.rejected,
    ("GET", "/v1/job"): job.job,
    ("GET", "/v1/jobs"): job.jobs,
    ("GET", "/v1/findings"): findings.findings,
    ("GET", "/v1/explain"): findings.explain,
    ("GET", "/v1/releases"): releases.releases,
    ("PUT", "/v1/mute"): decisions.mute,
    ("PUT", "/v1/accept"): decisions.accept,
}

_SELECTION = ("where", "since", "until")
_ZERO = re.compile(r"\s*0+(\.0*)?\s*[smhd]?\s*")

#: How a parameter is read, on every route that takes it. Any other stays text.
_PARSERS: dict[str, Callable[[str], object]] = {
    "where": parse_filter,
    "since": partial(parse_when, zone=UTC),
    "until": partial(parse_when, zone=UTC),
    "by": parse_by,
    "step": parse_step,
    "duration": lambda text: timedelta() if _ZERO.fullmatch(text) else parse_duration(text),
    "host": lambda text: text.strip().removesuffix(".")[:255] or text,
    "limit": parse_limit,
    "unfinished": lambda text: _one_of(text.lower(), ("true", "false", "1", "0")) in ("true", "1"),
    "percentiles": lambda text: _one_of(text, ("exact", "approximate")),
}

_CONTENT_TYPES = {
    "json": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}


class Asked:
    """One question with its parameters. A mistake in them is a `UsageError` that names it."""

    def __init__(self, method: str, path: str, parameters: Iterable[tuple[str, str]]) -> None:
        self._question = QUESTIONS[method, path]
        _, *taken = inspect.signature(self._question).parameters.values()
        defaults = {each.name: each.default for each in taken}
        names = [
            name for each in defaults for name in (_SELECTION if each == "selection" else [each])
        ]
        formats = tuple(dict.fromkeys((defaults.get("format", "json"), "json", "csv")))
        parsers = {name: _PARSERS.get(name, str) for name in names}
        parsers["format"] = partial(_one_of, choices=formats)
        self._texts: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        for name, text in parameters:
            if name not in parsers:  # A misspelt parameter must not select everything.
                raise UsageError(f"no parameter is called {name[:40]!r}; use {', '.join(parsers)}")
            try:
                if name in self._texts:
                    raise UsageError("is given twice")
                self._texts[name] = text
                # A blank parameter is taken as left out, but a blank `by` asks for one group.
                if text.strip() or name == "by":
                    self._values[name] = parsers[name](text)
            except UsageError as error:
                raise UsageError(f"{name}: {error}") from None
        self._format = self._values.get("format", formats[0])
        values = self._values | {"selection": Selection(*map(self._values.get, _SELECTION))}
        self._arguments = {name: values[name] for name in defaults.keys() & values.keys()}

    def reply(self, view: View) -> tuple[dict[str, str], bytes, Chunks]:
        """The headers, the first chunk, and the rest, which the caller must close.

        The headers wait for the first chunk, because they depend on whether there is one.
        """
        answer = self._question(view, **self._arguments)
        chunks = answer.chunks(self._format)
        first = next(chunks, b"")
        host = self._values.get("host")
        condition = view.condition([host.lower()] if host else None, answer.since)
        hints = self._hints(is_empty=not first) if answer.hints is None else answer.hints
        headers = {
            "Content-Type": _CONTENT_TYPES[self._format],
            **sentences_header(HINTS_HEADER, hints),
            **sentences_header(WARNINGS_HEADER, [*condition.notes(), *answer.notes]),
            **answer.headers,
        }
        if condition.is_archive_partial:
            headers[LEFT_OUT_HEADER] = "unknown"
        elif condition.left_out:
            headers[LEFT_OUT_HEADER] = str(sum(condition.left_out.values()))
        return headers, first, chunks

    def _hints(self, is_empty: bool) -> list[str]:
        """Likely slips in a query that is valid. They depend on its text alone."""
        where = self._texts.get("where", "").strip() and self._texts["where"]
        return [
            *(filter_slips(where) if where else ()),
            *name_slips(self._values.get("by", ())),
            *period_slips(self._values.get("since"), self._values.get("until")),
            *(why_empty(where) if is_empty else ()),
        ]


def _one_of(text: str, choices: tuple[str, ...]) -> str:
    if text not in choices:
        raise UsageError(f"must be {' or '.join(choices)}")
    return text
