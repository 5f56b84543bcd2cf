"""Taking things out of the roll-ups: what is too old, and what is about to be made again.

`horizon` is the last segment that retention has removed from the archive. Each function runs inside
one transaction and decides by what the tables hold then, so it can be killed and run again.
"""

from __future__ import annotations

from collections.abc import Collection
from datetime import timedelta

import numpy as np

from perfstore.rollups.blocks import Opened, decode_cells
from perfstore.rollups.cells import DAY_SLOTS, FINE, HOUR_SLOTS, SLOT_SECONDS
from perfstore.rollups.question import Aggregation
from perfstore.rollups.series import MAX_SERIES
from perfstore.rollups.tables import ALL_HOSTS, SPANS, Host, Session
from perfstore.rollups.writing import HostWriter

_HOURS_IN_DAY = DAY_SLOTS // HOUR_SLOTS
_SLOT, _HOUR = timedelta(seconds=SLOT_SECONDS), timedelta(hours=1)


def thin(session: Session, host: Host, horizon: int, before: int) -> None:
    """Keep only hours and days, for the days `before` this one whose segments have all expired."""
    writer = HostWriter(session, host)
    writer.derive(before=before)
    writer.save()
    due = "host = ? AND day < ? AND last_segment <= ? AND NOT is_thinned"
    values = [host.number, before, horizon]
    if days := session.database.execute(f"SELECT day FROM days WHERE {due}", values).fetchall():
        session.database.execute(f"UPDATE days SET is_thinned = 1 WHERE {due}", values)
        host.thinned = max(host.thinned, (max(days)[0] + 1) * DAY_SLOTS)
        _delete(session, host, [day for (day,) in days], [FINE])


def finest_step(session: Session, question: Aggregation, horizon: int) -> timedelta | None:
    """The question's step, rounded up to what is left of the period that it asks about.

    That is hours if any of its days is thinned. Steps under five minutes come from the records, so
    it is five minutes if any record has expired. One step serves the whole answer, since rows of
    different lengths would make counts and sums look as if they had jumped.
    """
    step, (low, high) = question.step, question.slots
    if not step or not step % _HOUR or question.unkept_names:
        return step
    found = session.database.execute(
        """SELECT name, max(is_thinned) FROM hosts JOIN days ON host = number
           WHERE name != ? AND day BETWEEN ? AND ? AND first_segment <= ? GROUP BY name""",
        [ALL_HOSTS, low // DAY_SLOTS, (high - 1) // DAY_SLOTS, horizon],
    )
    units = [_HOUR if thinned else _SLOT for name, thinned in found if question.may_select(name)]
    unit = max(units, default=step)
    return -(-step // unit) * unit


def expire(session: Session, host: Host, horizon: int, before: int) -> None:
    """Remove the days `before` this one whose segments have all expired."""
    query = "SELECT day FROM days WHERE host = ? AND day < ? AND last_segment <= ?"
    days = session.database.execute(query, [host.number, before, horizon]).fetchall()
    _remove(session, host, [day for (day,) in days])
    if days and len(host.kinds) > MAX_SERIES:
        _forget_unused_kinds(session, host)


def reset(session: Session, horizon: int) -> None:
    """Remove every day that the archive can give again. The others are kept as they are.

    A day with a record from an expired segment cannot be made again, and is marked as kept. The
    rebuild then passes over that day's records as far as `kept_through`, since the day has them
    already. The ids of jobs point into the archive, so all of them are made again.
    """
    database = session.database
    for host in session.hosts():
        query = "SELECT day, first_segment <= ? FROM days WHERE host = ?"
        days = dict(database.execute(query, [horizon, host.number]))
        if any(days.values()):
            writer = HostWriter(session, host)
            writer.merge_fresh()
            writer.derive()
            writer.save()
            _remove(session, host, [day for day, is_kept in days.items() if not is_kept])
            _forget_unused_kinds(session, host)
        else:
            database.execute("DELETE FROM hosts WHERE number = ?", [host.number])
    for table in ("days", "fresh", "blocks", "transfers", "underived", "sightings"):
        database.execute(f"DELETE FROM {table} WHERE host NOT IN (SELECT number FROM hosts)")
    database.execute("UPDATE days SET is_kept = 1")
    database.execute("UPDATE state SET kept_through = max(through, kept_through), through = 0")
    database.execute("DELETE FROM missing")
    database.execute("DELETE FROM jobs")


def _remove(session: Session, host: Host, days: Collection[int]) -> None:
    if not days:
        return
    _delete(session, host, days, [FINE, HOUR_SLOTS, DAY_SLOTS])
    hours = [(host.number, day * _HOURS_IN_DAY, (day + 1) * _HOURS_IN_DAY) for day in days]
    database = session.database
    database.executemany("DELETE FROM sightings WHERE host = ? AND hour >= ? AND hour < ?", hours)
    keys = [(host.number, day) for day in days]
    database.executemany("DELETE FROM days WHERE host = ? AND day = ?", keys)
    writer = HostWriter(session, host)
    writer.update_versions()
    writer.save()


def _delete(session: Session, host: Host, days: Collection[int], resolutions: list[int]) -> None:
    """Delete these days' transfer events, and their cells at these resolutions."""
    database, writer = session.database, HostWriter(session, host)
    writer.merge_fresh()
    for resolution in resolutions:
        span = SPANS[resolution]
        firsts = ", ".join(map(str, {day * DAY_SLOTS // span * span for day in days}))
        rows = f"blocks WHERE resolution = ? AND host = ? AND start IN ({firsts})"
        if span == DAY_SLOTS:
            database.execute(f"DELETE FROM {rows}", [resolution, host.number])
        else:
            cells = decode_cells(session.take("cells, buckets", rows, resolution, host.number))
            writer.write_blocks(
                resolution, cells.where(~np.isin(cells.slot // DAY_SLOTS, list(days)))
            )
    database.executemany(
        "DELETE FROM transfers WHERE host = ? AND hour >= ? AND hour < ?",
        [(host.number, day * _HOURS_IN_DAY, (day + 1) * _HOURS_IN_DAY) for day in days],
    )
    host.revision = session.next_revision()
    writer.save()


def _forget_unused_kinds(session: Session, host: Host) -> None:
    """Make room under the limit of series, by dropping those that no day has any more."""
    query = "SELECT cells, buckets FROM blocks WHERE resolution = ? AND host = ?"
    blocks = session.database.execute(query, [DAY_SLOTS, host.number]).fetchall()
    is_used = np.isin(host.kinds, Opened(blocks).series)
    host.kinds, host.written = host.kinds[is_used], host.written[is_used]
    session.save(host)
