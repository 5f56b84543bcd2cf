"""The releases page: what did each change of ARC's version make slower or quicker?"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from perflog.internal.query.slips import why_empty
from perflog.internal.query.summary import Row
from perflog.internal.records.metrics import meaning_of
from perflog.internal.records.record import format_time
from perflog.internal.words import capitalised, plural, sentence
from perfstore.dashboard.answers import Headline
from perfstore.dashboard.question import Question
from perfstore.query.releases import sentences
from perfstore.query.releases.effects import Effect
from perfstore.query.releases.shifts import REACH_HOURS
from perfstore.query.releases.upgrades import DEFAULT_LENGTH

_MAX_CHANGES, _MAX_TIMINGS, _MAX_HOSTS = 8, 40, 120
_MAX_DESCRIBED = 3
#: The parameters that choose the timing whose hosts are drawn.
_CHOICE = ("from", "to", "system", "metric")
#: An axis spans at least this factor, so that noise does not look like a leap.
_MIN_SPAN = 2
_TONES = {"slower": "warn", "quicker": "good"}


def page(question: Question) -> dict[str, Any]:
    effects, untold = question.store.releases(question.period.where(question.where))
    clear = [effect for effect in effects if sentences.is_clear(effect.as_row())]
    changes = defaultdict(list)
    for effect in effects:
        changes[effect.old, effect.new].append(effect)
    widest = sorted(changes, key=lambda key: -max(len(each.hosts) for each in changes[key]))
    asked = tuple(map(question.text, _CHOICE))
    chosen = [each for each in effects if (each.old, each.new, *each.timing) == asked]
    shown = chosen or clear[:_MAX_DESCRIBED] or [changes[key][0] for key in widest[:1]]
    return {
        "answer": _answer(question, effects, clear, untold),
        "is_empty": not (effects or untold),
        "changes": [
            (*key, drawn_effects(question, changes[key]), len(changes[key]))
            for key in widest[:_MAX_CHANGES]
        ],
        "more_changes": max(0, len(widest) - _MAX_CHANGES),
        "details": [_hosts(question, effect) for effect in shown],
    }


def drawn_effects(question: Question, effects: Sequence[Effect]) -> list[Row]:
    """The rows of a table that draws each ratio and its interval, on an axis centred on 1."""
    rows = [_described(effect) for effect in effects[:_MAX_TIMINGS]]
    figures = [row[name] for row in rows for name in ("low", "ratio", "high") if row[name]]
    place, _ = _axis([1, *figures, *(1 / each for each in figures)])
    # A metric's page tells of changes from before its own period, which the link must take in.
    is_short = question.period.until - question.period.since < DEFAULT_LENGTH
    since = None if is_short and question.path != "/releases" else question.text("since")
    for row in rows:
        row["places"] = [place(row[name] or row["ratio"]) for name in ("low", "ratio", "high")]
        choice = {name: row[name] for name in _CHOICE}
        row["link"] = question.link("/releases", **choice, since=since)
    return rows


def _described(effect: Effect) -> Row:
    row = effect.as_row()
    return {
        **row,
        "title": capitalised(sentences.timing(row)),
        "meaning": meaning_of(*effect.timing, "s").meaning,
        "tone": _TONES.get(sentences.outcome(row), "plain"),
    }


def _hosts(question: Question, effect: Effect) -> Row:
    """Each host's before and after. Of very many hosts, every second or third is drawn."""
    hosts = effect.hosts[:: -(-len(effect.hosts) // _MAX_HOSTS)]
    place, ends = _axis([seconds for _, shift in hosts for seconds in shift[:2]])
    (system, metric), reach = effect.timing, timedelta(hours=REACH_HOURS)
    rows = [
        {
            "host": upgrade.host,
            "time": upgrade.time,
            "before": shift.before,
            "after": shift.after,
            "ratio": math.exp(shift.change),
            "places": (place(shift.before), place(shift.after)),
            "link": question.link(
                "/metric",
                name=metric,
                system=system,
                host=upgrade.host,
                since=format_time(upgrade.time - reach),
                until=format_time(min(upgrade.time + reach, question.now)),
            ),
        }
        for upgrade, shift in hosts
    ]
    return {**_described(effect), "rows": rows, "ends": ends}


def _axis(values: Sequence[float]) -> tuple[Callable[[float], float], tuple[float, float]]:
    """A logarithmic axis that holds these values: each one's place in per cent, and its ends."""
    low, high = math.log(min(values)), math.log(max(values))
    span = 1.1 * max(high - low, math.log(_MIN_SPAN))
    start = (low + high - span) / 2
    ends = math.exp(start), math.exp(start + span)
    return lambda value: round(100 * (math.log(value) - start) / span, 1), ends


def _answer(
    question: Question,
    effects: Sequence[Effect],
    clear: Sequence[Effect],
    untold: Mapping[tuple[str, str], int],
) -> Headline:
    doubts = list(map(sentence, sentences.doubts(untold)[:_MAX_DESCRIBED]))
    if not effects:
        slips = why_empty(question.fixed_where) if question.where else ()
        return Headline(
            "plain", [*(doubts or [sentence(sentences.NO_CHANGE)]), *map(sentence, slips)]
        )
    judged = sum(effect.low is not None for effect in effects)
    if clear:
        said = [sentences.describe(effect.as_row()) for effect in clear[:_MAX_DESCRIBED]]
        if rest := len(clear) - len(said):
            said.append(f"{plural(rest, 'more timing')} changed by less.")
    elif judged:
        said = [f"No release made a clear change, to any of {plural(judged, 'timing')}."]
    else:
        said = ["Could not tell what a release did, because too few hosts made the same change."]
    if effects[0].low is None:
        said.append(sentences.describe(effects[0].as_row()))
    if 0 < judged < len(effects):
        said.append(f"Too few hosts to tell for {plural(len(effects) - judged, 'timing')} in all.")
    is_slower = any(effect.ratio > 1 for effect in clear)
    return Headline("warn" if is_slower else "plain", [*said, *doubts])
