"""The query routes, over real TLS."""

import csv
import io
import json
import re
import threading

import duckdb
import pytest
import requests

from perflog.internal.records.record import Record
from perfstore.client import Client, StoreWarning, TryLaterError
from perfstore.demo.authority import Authority
from perfstore.query.reader import Reader
from tests.support.commands import wait_for
from tests.support.serving import StoreThread, connect, send_head
from tests.support.uploads import START, lines, served

HOSTILE = "=cmd()%2C')%3B DROP TABLE records%3B <script>%1B[2J"
MANY = 12_000


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("queries")
    with StoreThread(directory / "store", Authority(directory / "ca")) as running:
        running.ce1 = running.authority.host("ce1.example.org", "alias.example.org")
        running.ce2 = running.authority.host("ce2.example.org")
        own = lines([0], params=f"note={HOSTILE}") + lines([1], host="alias.example.org")
        running.put(running.ce1, "a.perflog", own + b"bad \x1b[2J\xff line\n")
        running.put(running.ce2, "b.perflog", lines(range(2, MANY), host="ce2.example.org"))
        yield running


def get(store, path, credential=None, **params):
    return store.request("GET", f"/v1/{path}", credential or store.reader, params=params)


def test_every_record_comes_in_order_of_time(store):
    assert served(store) == list(range(MANY))


def test_since_is_inclusive_until_is_exclusive_and_both_default_to_utc(store):
    rows = store.query("records", since="2026-03-01T00:00:05", until="2026-03-01T01:00:08+01:00")
    assert [row["value"] for row in rows] == [5, 6, 7]


def test_an_empty_answer_is_an_empty_body(store):
    response = get(store, "records", where="value < 0")
    assert (response.status_code, response.content) == (200, b"")


def test_a_summary_by_fields_and_step(store):
    rows = store.query("summary", by="host", step="2h", where="value >= 2")
    assert [(row["host"], row["time"][11:16], row["count"], row["max"]) for row in rows] == [
        ("ce2.example.org", "00:00", 7198, 7199),
        ("ce2.example.org", "02:00", MANY - 7200, MANY - 1),
    ]
    (total,) = store.query("summary", by="")
    assert (next(iter(total)), total["sum"]) == ("unit", sum(range(MANY)))


def test_hostile_text_stays_text(store):
    text = "=cmd(),'); DROP TABLE records; <script>\x1b[2J"
    assert store.query("records", where="value = 0")[0]["params"] == {"note": text}
    table = get(store, "summary", by="note", where="value = 0", format="csv").text
    assert "\x1b" not in table
    assert next(csv.DictReader(io.StringIO(table)))["note"].startswith("'=cmd()")
    assert store.query("records", where='note = "\'); DROP TABLE records; --"') == []


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("records?where=value+>", "where: "),
        ("records?since=never", "since: "),
        ("records?until=1h&until=2h", "until: is given twice"),
        ("records?format=parquet", "format: must be json or csv"),
        ("records?filter=value>1", "no parameter is called 'filter'"),
        ("summary?by=time", "by: "),
        ("summary?step=0.5s", "step: "),
        ("hosts?where=value>1", "no parameter is called 'where'"),
    ],
)
def test_a_bad_parameter_is_named(store, path, cause):
    response = get(store, path)
    assert response.status_code == 400
    assert response.json()["error"].startswith(cause)


@pytest.mark.parametrize("where", ["", "host = ce2.example.org or value >= 0", "not host = x"])
def test_a_host_sees_only_the_records_of_its_own_names(store, where):
    records = get(store, "records", store.ce1, where=where).text.splitlines()
    assert [json.loads(line)["value"] for line in records] == [0, 1]
    assert get(store, "summary", store.ce1, where=where).json()["count"] == 2


def test_a_host_sees_its_own_row_and_rejected_lines(store):
    assert get(store, "hosts", store.ce1).json()["host"] == "ce1.example.org"
    assert get(store, "rejected", store.ce1, host="CE1.example.org").json()["line"] == 3
    assert get(store, "rejected", store.ce2).content == b""


@pytest.mark.parametrize("route", ["records", "summary"])
def test_a_person_who_is_no_reader_sees_nothing(store, route):
    assert get(store, route, store.authority.person("Stranger")).status_code == 403


def test_hosts_and_their_rejected_lines(store):
    hosts = [(row["host"], row["records"], row["rejected"]) for row in store.query("hosts")]
    assert hosts == [("ce1.example.org", 2, 1), ("ce2.example.org", MANY - 2, 0)]
    (row,) = store.query("rejected", host="CE1.example.org", since="1h")
    assert (row["filename"], row["line"]) == ("a.perflog", 3)
    assert row["text"].startswith("bad \x1b[2J") and row["cause"]
    assert store.query("rejected", host="ce2.example.org") == []
    assert store.query("rejected", until="1h") == []


def test_export_gives_parquet_and_leaves_nothing_behind(store, tmp_path):
    (tmp_path / "out").write_bytes(get(store, "export", where="value >= 10").content)
    figures = duckdb.execute(
        "SELECT count(*), sum(value) FROM read_parquet(?)", [str(tmp_path / "out")]
    )
    assert figures.fetchall() == [(MANY - 10, sum(range(10, MANY)))]
    assert not list(store.data.glob(".export-*"))


def client_of(store):
    reader = store.reader
    return Client(store.url, cert=reader.cert, key=reader.key, ca_dir=store.authority.ca_dir)


RECORD = Record(START, "ce1.example.org", None, "data", None, None, "n", {}, 1.0, "count")


def test_a_stream_that_fails_midway_does_not_look_whole(store, monkeypatch, tmp_path):
    def failing(*_, **__):
        yield from [RECORD] * 5000
        raise TryLaterError("the index has gone")

    monkeypatch.setattr(Reader, "records", failing)
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        get(store, "records")
    (tmp_path / "out").write_text("as it was")
    with client_of(store) as client:
        with pytest.raises(TryLaterError, match="incomplete"):
            list(client.records())
        for format in ("csv", "parquet"):
            with pytest.raises(TryLaterError):
                client.export(tmp_path / "out", format=format)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["as it was"]


def test_http_1_0_gets_no_answer_that_could_end_unnoticed(store):
    with connect(store, store.reader) as connection:
        connection.sendall(b"GET /v1/records HTTP/1.0\r\n\r\n")
        assert connection.recv(100).split()[1] == b"505"


@pytest.fixture
def endless(monkeypatch):
    """Make `records` endless. The event is set when a query is closed."""
    closed = threading.Event()

    def records(*_, **__):
        try:
            while True:
                yield RECORD
        finally:
            closed.set()

    monkeypatch.setattr(Reader, "records", records)
    return closed


def test_hosts_that_stop_reading_hold_up_no_reader_and_are_cleaned_up(store, endless):
    connections = [connect(store, store.ce1) for _ in range(4)]
    for connection in connections:
        send_head(connection, "GET", "/v1/records")
        assert connection.recv(12) == b"HTTP/1.1 200"
    assert store.query("summary")[0]["count"] == MANY
    for connection in connections:
        connection.close()
    wait_for(endless.is_set, "the query to be closed")


def test_a_stream_ends_when_its_reader_is_removed(store, endless):
    readers = store.readers_file.read_text()
    try:
        with client_of(store) as client, pytest.raises(TryLaterError, match="incomplete"):
            for number, _ in enumerate(client.records()):
                if number == 0:
                    store.readers_file.write_text("")
    finally:
        store.readers_file.write_text(readers)
        wait_for(lambda: get(store, "hosts").status_code == 200)


@pytest.mark.parametrize(
    ("params", "hint"),
    [
        ({"where": "Metric = step"}, "did you mean metric?"),
        ({"where": "host = ce*"}, "write host ~ for a glob"),
        ({"where": "value > 0 or value > 500Mb/s"}, "Mbit/s"),
        ({"by": "Host"}, "did you mean host?"),
        ({"since": "2999-01-01"}, "in the future"),
    ],
)
def test_a_likely_slip_is_named_beside_the_answer(store, params, hint):
    assert hint in json.loads(get(store, "summary", **params).headers["Perflog-Hints"])[0]
    with client_of(store) as client, pytest.warns(StoreWarning, match=re.escape(hint)):
        client.summary(**params)


def test_a_filter_that_selects_something_gets_no_guess(store):
    assert "Perflog-Hints" not in get(store, "summary", where="not host = ce*").headers
