"""Sharing out an extract's records among their hosts."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from perfstore.index.extract import Extract, Group
from perfstore.rollups import jobs, transfers, versions
from perfstore.rollups.cells import DAY_SLOTS, EMPTY, SLOT_MICROS, Cells, numbered, ranges
from perfstore.rollups.kinds import Kind
from perfstore.rollups.tables import ALL_HOSTS, Session
from perfstore.rollups.transfers import Events
from perfstore.rollups.writing import Days, HostWriter

_MAX_VERSIONS_IN_DAY = 8


def add(session: Session, extract: Extract, skipped: set[tuple[str, int]]) -> None:
    """Add an extract, but for the records of the hosts and days in `skipped`.

    The extract's arrays hold its groups one after another, so two counters give each group's place
    in them: `point` among all records, and `event` among the transfers. A first pass only notes
    those places for each host. Each host's records are then cut out of the arrays in one go.
    """
    additions: dict[str, _Addition] = {}
    days: Days = {}
    point = event = 0
    for group in extract.groups:
        name = group.series.host or "-"
        if (name, group.day) not in skipped:
            if name not in additions:
                additions[name] = _Addition(HostWriter(session, session.host(name)))
            additions[name].note(group, point, event)
            if (ALL_HOSTS, group.day) not in skipped:
                _note_day(days, group)
        point += group.records
        event += group.records * group.is_transfer
    revision = session.next_revision()
    cells = Cells.joined([addition.write(extract, revision) for addition in additions.values()])
    _add_for_all_hosts(session, cells.where(np.isin(cells.slot // DAY_SLOTS, list(days))), days)
    jobs.add(session.database, extract.jobs)


def _add_for_all_hosts(session: Session, cells: Cells, days: Days) -> None:
    """Add the same cells to the host that stands for all, without what differs between sites."""
    kinds, (numbers, place) = session.kinds, numbered(cells.series)
    shared = [kinds.number(session.database, kinds.kinds[each].shared()) for each in numbers]
    writer = HostWriter(session, session.host(ALL_HOSTS))
    writer.add_cells(cells._replace(series=np.array(shared, np.int64)[place]).merged())
    writer.add_days(days)
    writer.save()


class _Addition:
    """Where one host's records lie in an extract."""

    def __init__(self, writer: HostWriter) -> None:
        self._writer = writer
        #: For each group: its first record, how many it has, and its kind.
        self._points: list[tuple[int, int, int]] = []
        #: The same for the transfers, and then their first event and their role.
        self._events: list[tuple[int, int, int, int, int]] = []
        self._versioned: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._days: Days = {}

    def note(self, group: Group, point: int, event: int) -> None:
        series, held, records = group.series, group.held, group.records
        _note_day(self._days, group)
        kind, version, admit = Kind.of(series, held), series.version, self._writer.series.admit
        if (number := admit(kind, group.day, records)) is not None:
            self._points.append((point, records, number))
        if group.is_transfer and (role := transfers.role_of(kind.record())) is not None:
            number = admit(kind._replace(version=version), group.day)
            if number is not None:
                self._events.append((point, records, number, event, role))
        if version is not None and len(version) <= versions.MAX_LENGTH:
            has_room = len(self._versioned) < _MAX_VERSIONS_IN_DAY * len(self._days)
            if has_room or version in self._versioned:
                self._versioned[version].append((point, records))

    def write(self, extract: Extract, revision: int) -> Cells:
        writer, cells = self._writer, EMPTY
        if self._points:
            firsts, lengths, kinds = np.array(self._points).T
            places = ranges(firsts, lengths)
            series = np.repeat(kinds, lengths)
            cells = Cells.of(series, extract.times[places], extract.values[places])
            writer.add_cells(cells)
        if self._events:
            writer.add_events(self._as_events(extract))
        news = [
            writer.add_sightings(version, extract.times[ranges(*np.array(own).T)] // SLOT_MICROS)
            for version, own in self._versioned.items()
        ]
        if any(news):
            writer.update_versions()
        writer.add_days(self._days)
        writer.host.revision = revision
        writer.save()
        return cells

    def _as_events(self, extract: Extract) -> Events:
        firsts, lengths, kinds, first_events, roles = np.array(self._events).T
        places, rows = ranges(firsts, lengths), ranges(first_events, lengths)
        segment, place, dtr = (
            extract.transfers[name][rows] for name in ("segment", "place", "dtr")
        )
        time, value = extract.times[places], extract.values[places]
        events = Events(
            time, segment, dtr, np.repeat(roles, lengths), np.repeat(kinds, lengths), value
        )
        return events.take(np.lexsort((place, segment, time)))


def _note_day(days: Days, group: Group) -> None:
    first, last = days.get(group.day, (group.first_segment, group.last_segment))
    days[group.day] = min(first, group.first_segment), max(last, group.last_segment)
