import hashlib
import io
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.compression import zstd
from perflog.internal.records.line import MAX_LINE
from perforator import segments
from perforator.segments import LARGEST_CUT, MAX_SEGMENT, cut, digest_of

contents = st.lists(st.sampled_from([b"\n", b"a", b"bcd", b"\r", b"\0"]), max_size=60).map(b"".join)


def pieces(content, aim, final):
    source, found = io.BytesIO(content), []
    while segment := cut(source, offset := sum(map(len, found)), aim, final=final):
        found.append(zstd.decompress(segment.body))
        assert segment.size == len(found[-1])
        assert segment.sha256 == hashlib.sha256(found[-1]).hexdigest()
        assert segment.sha256 == digest_of(source, offset, offset + segment.size)
    return found


@given(contents, st.integers(1, 40), st.integers(1, 9), st.booleans())
def test_segments_are_whole_lines_that_add_up_to_the_file(content, aim, block, final):
    with mock.patch.object(segments, "_BLOCK", block):
        found = pieces(content, aim, final)
    whole_lines = content[: content.rfind(b"\n") + 1]
    assert b"".join(found) == (content if final else whole_lines)
    assert all(piece.endswith(b"\n") and len(piece) >= aim for piece in found[:-1])
    assert all(b"\n" not in piece[aim - 1 : -1] for piece in found)


def test_the_longest_line_at_the_limit_stays_whole_and_within_it():
    longest = b"x" * (MAX_LINE - 1) + b"\n"
    first, second = pieces(b"\n" * (LARGEST_CUT - 1) + longest * 2, LARGEST_CUT, False)
    assert first.endswith(longest) and len(first) <= MAX_SEGMENT
    assert second == longest


def test_a_line_with_no_end_is_cut_in_bounded_memory(tmp_path):
    with (tmp_path / "nuls").open("w+b") as source:
        source.truncate(100 * 2**20)
        tracemalloc.start()
        segment = cut(source, 0, LARGEST_CUT, final=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert LARGEST_CUT <= segment.size <= MAX_SEGMENT
    assert peak < 4 * 2**20


def test_a_file_shorter_than_the_segment_has_no_digest():
    assert digest_of(io.BytesIO(b"abc\n"), 2, 5) is None


def test_records_after_a_long_run_of_nuls_arrive(site):
    with site.write().open("ab") as file:
        file.truncate(40 * 2**20)
    site.write(b"\n" + site.lines())
    assert site.published().segments == 2
    site.assert_exactly_once()


@given(contents, st.lists(st.tuples(*[st.integers(0, 3), st.integers(1, 3)] * 2)), st.booleans())
def test_preparing_never_changes_what_is_cut(content, steps, final):
    cutter = segments.Cutter(io.BytesIO(content), final=final)
    for *expected, offset, aim in steps:
        with cutter.preparing(*expected):
            pass
        assert cutter.cut(offset, aim) == cut(io.BytesIO(content), offset, aim, final=final)


def test_a_prepared_segment_is_not_read_again():
    source = io.BytesIO(b"a\nb\n")
    cutter = segments.Cutter(source, final=True)
    with cutter.preparing(2, 1):
        pass
    source.close()
    assert zstd.decompress(cutter.cut(2, 1).body) == b"b\n"


def test_a_failure_to_prepare_waits_until_that_segment_is_asked_for():
    source = mock.Mock(**{"read.side_effect": [OSError("bad block"), b""]})
    cutter = segments.Cutter(source, final=True)
    with cutter.preparing(2, 1):
        pass
    with pytest.raises(OSError, match="bad block"):
        cutter.cut(2, 1)
