"""A watcher's walk through a real archive."""

import io
import json
import shutil
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflog.internal.errors import UsageError
from perflog.internal.query.filter import matcher, parse_filter
from perfstore.archive import Origin
from perfstore.index import Selection
from perfstore.live import pages
from perfstore.live.cursor import Cursor, parse_cursor
from perfstore.live.pages import Pages
from perfstore.live.replay import Replay, first_cursor
from perfstore.store import Store
from tests.support.commands import SAMPLES

LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
ORIGIN = Origin("ce1.example.org", ("ce1.example.org",), "/CN=ce1", "/CN=CA", "x.perflog")


def lines(*values, day=25):
    line = "2026-12-{}T08:00:00.000000Z, ce9.example.org, -, arex, -, -, step, -, {} count\n"
    return "".join(line.format(day, value) for value in values).encode()


def upload(store, body):
    store.accept(ORIGIN, io.BytesIO(body), None)


def replay_of(store, cursor, where=None, shared=None):
    matches = matcher(where and parse_filter(where), cursor.since)
    return Replay(store.archive, shared or Pages(store.archive), cursor, matches)


def parsed(stream):
    for event in stream.decode().split("\n\n")[:-1]:
        fields = dict(line.split(": ", 1) for line in event.split("\n"))
        yield fields["event"], parse_cursor(fields["id"]), json.loads(fields["data"])


def drain(replay):
    stream = replay.read()
    while not replay.is_caught_up:
        stream += replay.read()
    return list(parsed(stream))


def brief(events):
    return [data["value" if name == "record" else "reason"] for name, _, data in events]


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "data") as opened:
        yield opened


@settings(max_examples=15)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=4), st.integers(30, 400))
def test_a_resume_from_any_event_gives_exactly_the_rest(sizes, page):
    with (
        tempfile.TemporaryDirectory() as directory,
        Store(Path(directory)) as store,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(pages, "PAGE", page)
        values = [[100 * n + m for m in range(size)] for n, size in enumerate(sizes)]
        for number, some in enumerate(values):
            upload(store, b"bad line %d\n" % number + lines(*some))
        where = "value != 2"
        events = drain(replay_of(store, first_cursor(store.archive, LONG_AGO), where))
        assert brief(events) == [value for some in values for value in some if value != 2]
        for index, (_, cursor, _) in enumerate(events):
            assert drain(replay_of(store, cursor, where)) == events[index + 1 :]


def test_pages_give_the_records_that_the_index_has(store, monkeypatch):
    monkeypatch.setattr(pages, "PAGE", 777)
    for sample in (SAMPLES / "arc6-slurm").glob("*.perflog"):
        upload(store, sample.read_bytes())
    watched = [data for *_, data in drain(replay_of(store, first_cursor(store.archive, LONG_AGO)))]
    indexed = [record.as_dict() for record in store.records(Selection())]
    assert len(watched) > 100
    assert sorted(watched, key=lambda data: data["time"]) == indexed


def test_without_since_it_starts_at_the_end(store):
    upload(store, lines(1))
    replay = replay_of(store, first_cursor(store.archive, None))
    assert drain(replay) == []
    upload(store, lines(2))
    ((_, _, record),) = drain(replay)
    assert (record["value"], record["host"]) == (2, ORIGIN.uploader)


def test_since_still_holds_after_a_resume(store):
    upload(store, lines(1, day=20) + lines(2) + lines(3, day=20) + lines(4))
    upload(store, lines(5, day=20))
    events = drain(
        replay_of(store, first_cursor(store.archive, datetime(2026, 12, 24, tzinfo=UTC)))
    )
    assert brief(events) == [2, 4]
    assert brief(drain(replay_of(store, events[0][1]))) == [4]


def test_watchers_share_the_decoding(store, monkeypatch):
    upload(store, lines(*range(3000)))
    shared, decoded, decode = Pages(store.archive), [], Pages._decode
    monkeypatch.setattr(Pages, "_decode", lambda *args: decoded.append(args[2]) or decode(*args))
    for _ in range(3):
        replay = replay_of(store, first_cursor(store.archive, LONG_AGO), shared=shared)
        assert brief(drain(replay)) == list(range(3000))
    assert [start.offset for start in decoded] == [0, 2**16, 2 * 2**16, 3 * 2**16]


def test_retention_past_a_cursor_is_told_once(tmp_path):
    now = datetime(2026, 12, 25, tzinfo=UTC)
    with Store(tmp_path / "data", clock=lambda: now) as store:
        upload(store, lines(*range(1000)))
        upload(store, lines(1000))
        lagging = replay_of(store, first_cursor(store.archive, LONG_AGO))
        first = list(parsed(lagging.read()))
        finished = first_cursor(store.archive, None)
        now += timedelta(days=2)
        upload(store, lines(2000, day=27))
        store.archive.expire(now - timedelta(days=1))

        assert brief(drain(lagging))[-2:] == ["retention", 2000]
        resumed = drain(replay_of(store, first[5][1]))
        assert brief(resumed) == ["retention", 2000]
        assert brief(drain(replay_of(store, resumed[0][1]))) == [2000]
        assert brief(drain(replay_of(store, finished))) == [2000]
        assert brief(drain(replay_of(store, first_cursor(store.archive, LONG_AGO)))) == [2000]


@pytest.mark.parametrize("is_quiet", [True, False])
def test_a_restore_is_told_once_and_the_watch_goes_on(tmp_path, is_quiet):
    with Store(tmp_path / "data") as store:
        upload(store, lines(1))
    shutil.copytree(tmp_path / "data", tmp_path / "backup")
    with Store(tmp_path / "data") as store:
        upload(store, lines(2))
        cursor = first_cursor(store.archive, None)
    with Store(tmp_path / "backup") as store:
        replay = replay_of(store, cursor)
        events = drain(replay) if is_quiet else []
        upload(store, lines(3))
        assert brief(events + drain(replay)) == ["restore", 3]


@pytest.mark.parametrize("place", [(20, 0), (-40, 2)], ids=["header", "content"])
def test_a_damaged_segment_is_told_and_passed(store, place):
    start = first_cursor(store.archive, None)
    upload(store, lines(*range(100)))
    _, inside, _ = drain(replay_of(store, start))[50]
    (pack,) = (path for path in store.data.rglob("*.pack"))
    with pack.open("r+b") as file:
        file.seek(*place)
        file.write(b"damage")
    upload(store, lines(500))
    for cursor in (start, inside):
        assert brief(drain(replay_of(store, cursor))) == ["damage", 500]


def test_a_segment_whose_time_zone_is_gone_is_told_and_passed(store, monkeypatch):
    start = first_cursor(store.archive, None)
    store.accept(replace(ORIGIN, timezone="Europe/Oslo"), io.BytesIO(lines(1)), None)
    upload(store, lines(2))
    monkeypatch.setattr("perflog.internal.times.ZoneInfo", {}.__getitem__)
    assert brief(drain(replay_of(store, start))) == ["damage", 2]


@given(
    st.builds(
        Cursor,
        st.just("0a1b"),
        st.integers(0, 2**50),
        st.none() | st.integers(0, 2**25),
        st.none() | st.datetimes(timezones=st.just(UTC)),
    )
)
def test_a_cursor_makes_the_round_trip(cursor):
    assert parse_cursor(str(cursor)) == cursor


@pytest.mark.parametrize("text", ["7", "2_a_1__", "1_a_1__" + "9" * 18, "1_a_١__", "1_a_1__\n"])
def test_a_strange_cursor_is_refused(text):
    with pytest.raises(UsageError, match="Last-Event-ID"):
        parse_cursor(text)
