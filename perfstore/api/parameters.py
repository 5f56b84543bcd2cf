"""Reading a query route's parameters. A mistake in one is a 400 that names it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from datetime import UTC
from functools import partial
from typing import TypeVar

from aiohttp import web

from perflog.internal.errors import UsageError
from perflog.internal.query.filter import parse_filter
from perflog.internal.times import parse_when
from perfstore.index import Selection

_T = TypeVar("_T")

SELECTION = ("where", "since", "until")
TEXT_FORMATS = ("json", "csv")


def selection(request: web.Request) -> Selection:
    """What `where`, `since` and `until` ask for. A time that names no zone is UTC."""
    when = partial(parse_when, zone=UTC)
    where = parameter(request, "where", parse_filter)
    return Selection(where, parameter(request, "since", when), parameter(request, "until", when))


def host_name(text: str) -> str:
    """A host's name as typed: a fully qualified one may end in a dot."""
    return text.strip().removesuffix(".")[:255] or text


def only(request: web.Request, known: Collection[str]) -> None:
    """Refuse every other parameter, since a misspelt one must not select everything."""
    for name in request.query:
        if name not in known:
            raise UsageError(f"no parameter is called {name[:40]!r}; use {', '.join(known)}")


def format_of(
    request: web.Request, others: Collection[str], formats: tuple[str, ...] = TEXT_FORMATS
) -> str:
    """The format asked for, by default the first. The route takes `others` beside it."""
    only(request, (*others, "format"))
    return choice(request, "format", formats)


def choice(request: web.Request, name: str, choices: tuple[str, ...]) -> str:
    """A parameter that is one of `choices`, by default the first."""
    chosen = parameter(request, name, str) or choices[0]
    if chosen not in choices:
        raise UsageError(f"{name}: must be {' or '.join(choices)}")
    return chosen


def parameter(request: web.Request, name: str, parse: Callable[[str], _T]) -> _T | None:
    text, *more = request.query.getall(name, [""])
    try:
        if more:
            raise UsageError("is given twice")
        return parse(text) if text.strip() else None
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None
