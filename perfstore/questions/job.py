"""Questions about jobs."""

from __future__ import annotations

from collections.abc import Sequence

from perflog.internal.query.slips import closest
from perfstore.index import Selection
from perfstore.jobs import fields
from perfstore.jobs.answer import rows
from perfstore.jobs.listing import JobListing, answer
from perfstore.jobs.search import search
from perfstore.query.scope import Scope
from perfstore.questions.answer import Answer
from perfstore.questions.view import View

_CUT = "the id has more jobs or records than one search keeps, so the earliest are left out"


def job(view: View, id: str = "", host: str | None = None) -> Answer:
    found = search(view, id.strip(), host)
    return Answer(rows(view, found.jobs), notes=[_CUT] if found.is_cut else [])


def jobs(
    view: View,
    selection: Selection,
    host: str | None = None,
    unfinished: bool = False,
    by: Sequence[str] = (),
    sort: str = "",
    limit: int | None = None,
) -> Answer:
    by = fields.parse_by(",".join(by))
    orders = fields.parse_sort(sort, by)
    since = Scope.of(view, selection.since, selection.until).since
    listing = JobListing.of(view, since, selection.until, host, selection.where)
    found, notes = answer(listing, unfinished=unfinished, by=by, sort=orders, limit=limit)
    known = view.known_hosts() if host and not found else None
    if host and known is not None and host.lower() not in known:
        near = closest(host, known)
        guess = f"; the nearest name is {near}" if near else ""
        notes = [f"no host that you may see is called {host}{guess}"]
    return Answer(found, since, notes=notes, hints=listing.slips())
