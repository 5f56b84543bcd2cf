"""What the store accepts for a host's file."""

import gzip
import hashlib
import io
import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflog.internal.compression import zstd
from perflog.internal.errors import UsageError
from perfstore.archive import Conflict, TooLarge, Unreadable, body
from perfstore.index import Selection
from perfstore.store import Store
from tests.support.uploads import START, lines, packs, put, segments, values

A, B, C = lines([1, 2]), lines([3]), lines([4, 5])


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(body, "MAX_SEGMENT", 1000)
    monkeypatch.setattr(body, "MAX_UPLOAD", 8000)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd.compress])
def test_the_receipt_and_the_archive_are_of_the_uncompressed_bytes(opened, pack):
    content = lines(range(50)) + b"\xff nonsense\n"
    receipt = put(opened, pack(content), timezone="Europe/Oslo", modified=START)
    assert receipt.as_dict() == {
        "sha256": sha256(content),
        "end": len(content),
        "records": 50,
        "rejected": 1,
        "duplicate": False,
    }
    (segment,) = segments(opened.archive)
    assert opened.archive.read(segment) == content
    assert (segment.subject, segment.issuer) == ("/CN=ce1.example.org", "/CN=Test CA")
    assert (segment.timezone, segment.modified, segment.first) == ("Europe/Oslo", START, START)


def test_any_exact_repeat_gets_its_first_receipt_and_adds_nothing(opened):
    sent = [(A, 0), (B, len(A)), (C, len(A + B))]
    first = [put(opened, content, offset).as_dict() for content, offset in sent]
    again = [put(opened, gzip.compress(content), offset).as_dict() for content, offset in sent]
    assert again == [{**receipt, "duplicate": True} for receipt in first]
    assert values(opened) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("content", "offset"),
    [(C, 0), (A + B, 0), (C, len(A)), (B + C, len(A)), (C, 1), (C, 10**17), (b"", 0)],
)
def test_anything_else_is_told_where_the_file_ends(opened, content, offset):
    put(opened, A)
    put(opened, B, len(A))
    with pytest.raises(Conflict) as raised:
        put(opened, content, offset)
    answer = raised.value.as_dict()
    assert (answer["end"], answer["last"]) == (len(A + B), {"offset": len(A), "sha256": sha256(B)})
    assert values(opened) == [1, 2, 3]


def test_an_unknown_file_ends_at_zero(opened):
    with pytest.raises(Conflict) as raised:
        put(opened, A, 7)
    assert (raised.value.as_dict()["end"], raised.value.as_dict()["last"]) == (0, None)


def test_the_same_bytes_under_another_name_or_host_are_another_file(opened):
    put(opened, B)
    put(opened, B, filename="b.perflog")
    put(opened, B, host="ce2.example.org")
    hosts = [record.host for record in opened.records(Selection())]
    assert hosts == ["ce1.example.org", "ce1.example.org", "ce2.example.org"]


def test_a_whole_file_is_kept_once_for_each_host_and_digest(opened):
    assert not put(opened, A, None).duplicate
    assert put(opened, gzip.compress(A), None, filename="a.perflog.1.gz").duplicate
    assert not put(opened, B, None).duplicate
    assert not put(opened, A, None, host="ce2.example.org").duplicate
    assert not put(opened, C, 0, filename=sha256(A)).duplicate
    assert values(opened) == [1, 1, 2, 2, 3, 4, 5]


@pytest.mark.parametrize("offset", [0, None])
def test_an_empty_body_stores_nothing(opened, offset):
    receipt = put(opened, b"", offset)
    assert (receipt.sha256, receipt.end, receipt.records) == (sha256(b""), 0, 0)
    assert opened.archive.newest() == 0


@pytest.mark.parametrize("pack", [gzip.compress, zstd.compress])
def test_a_stream_cut_off_anywhere_stores_nothing(opened, pack):
    packed = pack(lines(range(20)))
    for size in range(4, len(packed)):
        with pytest.raises(Unreadable):
            put(opened, packed[:size])
    assert opened.archive.newest() == 0


def test_an_unknown_zone_stores_nothing(opened):
    with pytest.raises(UsageError, match="Mars/Olympus"):
        put(opened, A, timezone="Mars/Olympus")
    assert opened.archive.newest() == 0


def test_a_name_is_never_a_path(opened, data):
    put(opened, A, filename="../../\udc80evil")
    assert segments(opened.archive)[0].filename == "../../\udc80evil"
    assert not [path for path in data.parent.rglob("*") if "evil" in path.name]


def test_a_large_body_becomes_segments_with_one_receipt(opened, small_limits):
    content = lines(range(70))
    receipt = put(opened, zstd.compress(content))
    assert (receipt.sha256, receipt.end, receipt.records) == (sha256(content), len(content), 70)
    pieces = [opened.archive.read(segment) for segment in segments(opened.archive)]
    assert b"".join(pieces) == content
    assert all(len(piece) <= 1000 and piece.endswith(b"\n") for piece in pieces)
    put(opened, lines([70]), len(content))
    assert put(opened, content).as_dict() == {**receipt.as_dict(), "duplicate": True}
    assert values(opened) == list(range(71))


@given(st.text("a\n", max_size=60).map(str.encode), st.integers(1, 9), st.integers(1, 9))
def test_a_cut_falls_at_the_last_line_end_that_fits(content, limit, chunk):
    with mock.patch.multiple(body, MAX_SEGMENT=limit, _CHUNK=chunk):
        pieces = list(body.cut(io.BytesIO(content)))
    for piece in pieces:
        end = content.rfind(b"\n", 0, limit) + 1 if len(content) > limit else 0
        assert piece and piece == content[: end or limit]
        content = content[len(piece) :]
    assert content == b""


def test_the_limit_on_a_body_is_exact(opened, small_limits):
    with pytest.raises(TooLarge):
        put(opened, zstd.compress(b"\n" * 8001))
    assert put(opened, zstd.compress(b"\n" * 8000)).end == 8000


def test_zstd_alone_prints_a_pack(opened, data):
    put(opened, zstd.compress(lines(range(50))))
    put(opened, B, filename="b.perflog")
    assert zstd.decompress(packs(data)[0].read_bytes()) == lines(range(50)) + B


def test_a_cut_inside_a_block_changes_no_record(opened):
    block = (
        b"=== Timestamp: ===\nFri Dec 25 09:53:55 UTC 2026\n\n"
        b"=== ARC version: ===\narched version 6.17.0\n\n"
        b"=== Mem info: ===\nMemTotal: 1024 kB\nMemFree: 512 kB\n\n"
    )
    put(opened, block, host="whole.example.org")
    offset = 0
    for line in block.splitlines(keepends=True):
        offset = put(opened, line, offset, host="cut.example.org").end
    whole, cut = (
        [record._replace(host=None) for record in opened.records(Selection(hosts=[host]))]
        for host in ("whole.example.org", "cut.example.org")
    )
    assert whole and cut == whole


def test_racing_senders_with_different_cuts_store_each_line_once(opened):
    content = [lines([n]) for n in range(40)]
    ends = [0, *itertools.accumulate(map(len, content))]

    def send(seed):
        cuts, at = random.Random(seed), 0
        while at < len(content):
            try:
                end = put(opened, b"".join(content[at : at + cuts.randint(1, 4)]), ends[at]).end
            except Conflict as conflict:
                end = conflict.end
            at = ends.index(end)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(send, range(6)))
    assert values(opened) == list(range(40))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 3)), max_size=12))
def test_the_rule_holds_for_any_order_of_segments(tmp_path_factory, attempts):
    size, end, stored = len(lines([0])), 0, set()
    with Store(tmp_path_factory.mktemp("data")) as store:
        for start, count in attempts:
            try:
                duplicate = put(store, lines(range(start, start + count)), start * size).duplicate
            except Conflict:
                duplicate = None
            expected = False if start == end else (start, count) in stored or None
            assert duplicate is expected
            if start == end:
                stored.add((start, count))
                end += count
        assert values(store) == list(range(end))
