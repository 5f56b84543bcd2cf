"""Questions about jobs."""

from __future__ import annotations

from perfstore.jobs.answer import rows
from perfstore.jobs.search import search
from perfstore.questions.answer import Answer
from perfstore.questions.view import View

_CUT = "the id has more jobs or records than one search keeps, so the earliest are left out"


def job(view: View, id: str = "", host: str | None = None) -> Answer:
    found = search(view, id.strip(), host)
    return Answer(rows(view, found.jobs), notes=[_CUT] if found.is_cut else [])
