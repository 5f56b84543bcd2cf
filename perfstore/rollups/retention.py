"""Taking things out of the roll-ups: what is too old, and what is about to be made again."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from perfstore.rollups.blocks import decode_cells
from perfstore.rollups.cells import DAY, FINE, HOUR
from perfstore.rollups.tables import SPANS, Host, Session
from perfstore.rollups.writing import HostWriter

_HOURS_IN_DAY = DAY // HOUR


def thin(session: Session, host: Host, horizon: int, before: int) -> None:
    """Keep only hours and days, for the days `before` this one whose segments have all expired."""
    writer = HostWriter(session, host)
    writer.derive(before)
    writer.save()
    due = "host = ? AND day < ? AND last_segment <= ? AND NOT is_thinned"
    values = [host.number, before, horizon]
    if days := session.database.execute(f"SELECT day FROM days WHERE {due}", values).fetchall():
        session.database.execute(f"UPDATE days SET is_thinned = 1 WHERE {due}", values)
        host.thinned = max(host.thinned, (max(days)[0] + 1) * DAY)
        _delete(session, host, [day for (day,) in days], [FINE])


def expire(session: Session, host: Host, horizon: int, before: int) -> None:
    """Remove the days `before` this one whose segments have all expired."""
    query = "SELECT day FROM days WHERE host = ? AND day < ? AND last_segment <= ?"
    days = session.database.execute(query, [host.number, before, horizon]).fetchall()
    _remove(session, host, [day for (day,) in days])


def reset(session: Session, horizon: int) -> None:
    """Remove every day that the archive can give again. The others are kept as they are."""
    database = session.database
    for host in session.hosts():
        query = "SELECT day, first_segment <= ? FROM days WHERE host = ?"
        days = dict(database.execute(query, [horizon, host.number]))
        if any(days.values()):
            writer = HostWriter(session, host)
            writer.merge_fresh()
            writer.derive()
            host.crowded = 0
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
    _delete(session, host, days, [FINE, HOUR, DAY])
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
        firsts = ", ".join(map(str, {day * DAY // span * span for day in days}))
        rows = f"blocks WHERE resolution = ? AND host = ? AND start IN ({firsts})"
        if span == DAY:
            database.execute(f"DELETE FROM {rows}", [resolution, host.number])
        else:
            cells = decode_cells(session.take("cells, buckets", rows, resolution, host.number))
            writer.write_blocks(resolution, cells.where(~np.isin(cells.slot // DAY, list(days))))
    database.executemany(
        "DELETE FROM transfers WHERE host = ? AND hour >= ? AND hour < ?",
        [(host.number, day * _HOURS_IN_DAY, (day + 1) * _HOURS_IN_DAY) for day in days],
    )
    host.revision = session.next_revision()
    writer.save()


def _forget_unused_kinds(session: Session, host: Host) -> None:
    """Make room under the limit of series, by dropping those that no kept day has."""
    query = "SELECT cells, buckets FROM blocks WHERE resolution = ? AND host = ?"
    blocks = session.database.execute(query, [DAY, host.number]).fetchall()
    host.kinds = np.unique(decode_cells(blocks).series)
    session.save(host)
