"""The question of what each release did."""

from __future__ import annotations

from datetime import datetime

from perflog.internal.query.filter import Filter
from perfstore.query.releases import sentences
from perfstore.query.releases.upgrades import DEFAULT_LENGTH
from perfstore.query.scope import Scope
from perfstore.questions.answer import Answer
from perfstore.questions.view import View


def releases(
    view: View,
    where: Filter | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Answer:
    period = Scope.of(view, since, until, DEFAULT_LENGTH).where(where)
    effects, untold = view.releases(period)
    notes = sentences.doubts(untold) if effects or untold else [sentences.NO_CHANGE]
    return Answer([effect.as_row() for effect in effects], period.since, notes=notes)
