"""A watcher's filter as one node gets it, with no word of any other host."""

from __future__ import annotations

from functools import lru_cache

from perflog.internal.query.algebra import EVERYTHING, NOTHING, given
from perflog.internal.query.filter import FilterError, parse_filter
from perflog.internal.query.printer import filter_text

_parsed = lru_cache(maxsize=64)(parse_filter)


def for_host(text: str, host: str) -> str | None:
    """What is left of a filter once `host` is known: "" matches every record, and `None` none."""
    rest = given(_parsed(text), host=host) if text else EVERYTHING
    if rest in (EVERYTHING, NOTHING):
        return "" if rest == EVERYTHING else None
    if rest == _parsed(text):
        return text
    try:
        _parsed(written := filter_text(rest))
    except FilterError:  # Quoting made it too long. To match more only makes records travel sooner.
        return ""
    return written
