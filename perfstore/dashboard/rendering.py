"""The templates, and the forms in which they show values."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any

import jinja2

from perflog.internal.cli.program import printable
from perflog.internal.records.record import parse_time
from perflog.internal.records.units import readable

_SKEW = timedelta(minutes=2)


def render(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(f"{template}.html").render(values)


def _shown(value: object) -> object:
    # Escaping stops markup. This also stops what reorders or hides the text around it.
    return printable(value) if type(value) is str else value


def _clock(time: datetime | str) -> str:
    return f"{parse_time(time) if isinstance(time, str) else time:%Y-%m-%d %H:%M:%S}"


def _span(length: timedelta | float) -> str:
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    for size, name in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{readable(round(seconds / size), 'count')} {name}"
    return f"{max(0, seconds):.0f} s"


def _ago(time: str) -> str:
    age = datetime.now(UTC) - parse_time(time)
    return f"{_span(-age)} ahead" if age < -_SKEW else f"{_span(age)} ago"


def _short(text: str | None, most: int = 80) -> str:
    """Any text that a host chose may be as long as a line."""
    return f"{text[: most - 1]}…" if text and len(text) > most else text or ""


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("perfstore.dashboard"),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(
    readable=readable,
    clock=_clock,
    span=_span,
    ago=_ago,
    short=_short,
    count="{:,}".format,
)
