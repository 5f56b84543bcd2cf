"""Real lines with random damage, and random bytes, through the parser."""

import json
import math
from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from tests.perflog.internal.reading.lines import BLOCK, parse, records
from tests.perflog.internal.reading.test_parser import AUTUMN, LINES, in_segments

_PIECES = st.sampled_from([*LINES, *AUTUMN, BLOCK, *BLOCK.splitlines(keepends=True)])
_NOISE = st.sampled_from(
    [
        *(bytes([byte]) for byte in b"\0\n\r,\t :-=%\xff#"),
        *(b", ", b"e308", b"9" * 400, b"nan", "²٣".encode(), b"Linux version "),
        *(b"\xed\xa0\x80", b"%ED%A0%80", b"\xef\xbb\xbf"),
    ]
)


@st.composite
def files(draw):
    data = b"".join(draw(st.lists(_PIECES, min_size=1, max_size=6)))
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(data)))
        gone = draw(st.integers(0, 12))
        data = data[:at] + draw(_NOISE | st.binary(max_size=3)) + data[at + gone :]
    return data


@given(files() | st.binary())
def test_any_input_gives_only_records_that_every_index_can_hold(data):
    for record in records(parse(data)):
        assert math.isfinite(record.value)
        assert 1970 <= record.time.year < 2200
        assert record.time.utcoffset() == timedelta(0)
        assert record.unit in ("s", "B", "B/s", "count", "ratio")
        json.dumps(record.as_dict(), ensure_ascii=False, allow_nan=False).encode()


@given(files(), st.data())
def test_where_a_cut_falls_does_not_change_the_records(content, data):
    def cut(places):
        places = sorted(data.draw(st.sets(st.sampled_from(places))) | {0, len(content)})
        return [content[start:end] for start, end in zip(places, places[1:])]

    whole = parse(content)
    assert parse(*cut(range(len(content) + 1))) == whole
    line_ends = [0, *(at + 1 for at, byte in enumerate(content) if byte == 10)]
    assert records(in_segments(cut(line_ends))) == records(whole)
