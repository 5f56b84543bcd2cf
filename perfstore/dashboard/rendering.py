"""The templates, and the forms in which they show values."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import jinja2

from perflog.internal.cli.program import printable
from perflog.internal.records.endings import REASONS
from perflog.internal.records.metrics import meaning_of
from perflog.internal.records.record import parse_time
from perflog.internal.records.units import readable
from perflog.internal.times import calendar_day, moment
from perflog.internal.words import duration, plural
from perfstore.dashboard import standing
from perfstore.dashboard.answers import diagnosis, heading, tone_of
from perfstore.dashboard.charts import Chart
from perfstore.dashboard.question import CARRIED, SUBJECT
from perfstore.findings import sentences
from perfstore.findings.diagnosis import summary
from perfstore.jobs import sentences as job_sentences
from perfstore.query.releases import sentences as release_sentences

_IN_THE_PAGE = ("alt", "link", "note", "system")
_SKEW = timedelta(minutes=2)
#: The most incidents in one list.
_MAX_FOLDED = 200


def render(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(f"{template}.html").render(values)


def _shown(value: object) -> object:
    # Escaping stops markup. This also stops what reorders or hides the text around it.
    return printable(value) if type(value) is str else value


def _in_zone(show: Callable[[Any, tzinfo], object]) -> Callable[..., object]:
    """A template's filter, from a function that also takes the page's zone."""
    return jinja2.pass_context(lambda context, value: show(value, context["question"].zone))


def _local(time: datetime | str, zone: tzinfo) -> datetime:
    return (parse_time(time) if isinstance(time, str) else time).astimezone(zone)


def _minute(time: datetime | str, zone: tzinfo) -> str:
    """A `moment` without its zone, which a page names once."""
    local = _local(time, zone)
    return f"{calendar_day(local, zone)} {local:%H:%M}"


def _steps(advice: str) -> list[str]:
    """Its sentences. A full stop between backquotes ends none."""
    return re.findall(r"(?=\S)(?:`[^`]*`|.)+?(?:(?<=\.)(?= [A-Z`])|$)", advice, re.DOTALL)


def _ago(time: str) -> str:
    age = datetime.now(UTC) - parse_time(time)
    return f"{duration(-age)} ahead" if age < -_SKEW else f"{duration(max(age, timedelta(0)))} ago"


def _short(text: str | None, most: int = 80) -> str:
    """Any text that a host chose may be as long as a line."""
    return f"{text[: most - 1]}…" if text and len(text) > most else text or ""


def _figures(chart: Chart) -> Chart:
    """What the script needs of a chart. The rest is in the page already."""
    return {name: part for name, part in chart.items() if name not in _IN_THE_PAGE}


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("perfstore.dashboard"),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_ENVIRONMENT.filters.update(
    readable=readable,
    clock=_in_zone(lambda time, zone: f"{_local(time, zone):%Y-%m-%d %H:%M:%S}"),
    minute=_in_zone(_minute),
    span=duration,
    ago=_ago,
    short=_short,
    count="{:,}".format,
    some=plural,
    tone=tone_of,
    figures=_figures,
    moment=_in_zone(moment),
    summary=_in_zone(summary),
    steps=_steps,
    heading=heading,
    diagnosis=diagnosis,
    place=standing.place_of,
    state=standing.state_of,
    lead=sentences.describe_lead,
    job_summary=_in_zone(job_sentences.summary),
    factor=release_sentences.factor,
    interval=release_sentences.interval,
    outcome=release_sentences.outcome,
    doing=job_sentences.doing,
)
_ENVIRONMENT.tests["unusual"] = job_sentences.is_unusual
_ENVIRONMENT.globals.update(
    catalogued=meaning_of,
    MAX_FOLDED=_MAX_FOLDED,
    STATE_TONES=standing.TONES,
    CARRIED=CARRIED,
    SUBJECT=SUBJECT,
    REASONS=REASONS,
    STAGES=job_sentences.STAGES,
    STATES=job_sentences.STATES,
    NOT_FOUND=job_sentences.NOT_FOUND,
)
