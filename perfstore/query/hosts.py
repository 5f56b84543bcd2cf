"""The hosts of a store: those that upload, and those that only have records."""

from __future__ import annotations

from perflog.internal.query.summary import Row
from perflog.internal.records.record import format_time
from perfstore.decoding.rows import from_micros
from perfstore.index import Selection
from perfstore.query.scope import Queryable


def known_hosts(store: Queryable, only: str | None = None) -> dict[str, Row]:
    """The rows of `hosts` by name, and one for each host that only has records.

    A certificate may hold several names. Lines that name one are stored and judged under it,
    though another is the uploader's. With `only`, no other host's row is read.
    """
    known = {row["host"]: row for row in store.hosts(only)}
    others = set() if only in known else set(store.names_of_hosts()) - known.keys()
    for name in sorted(others & {only} if only else others):
        own = Selection(hosts=[name])
        # The latest record stands in for the latest upload. Retention may have left none.
        last = format_time(from_micros(int(store.columns(own, 1).time.max(initial=0))))
        records = sum(row["count"] for row in store.rollup(own, ()))
        times = {"last_upload": last, "last_record": last}
        known[name] = {"host": name, "records": records, "rejected": 0, **times}
    return known
