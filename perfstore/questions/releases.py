"""The question of what each release did."""

from __future__ import annotations

from perfstore.index import Selection
from perfstore.query.releases import sentences
from perfstore.query.releases.upgrades import DEFAULT_LENGTH
from perfstore.query.scope import Scope
from perfstore.questions.answer import Answer
from perfstore.questions.view import View


def releases(view: View, selection: Selection) -> Answer:
    period = Scope.of(view, selection.since, selection.until, DEFAULT_LENGTH).where(selection.where)
    effects, untold = view.releases(period)
    notes = sentences.doubts(untold) if effects or untold else [sentences.NO_CHANGE]
    return Answer([effect.as_row() for effect in effects], period.since, notes=notes)
