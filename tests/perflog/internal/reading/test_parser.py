import json
import sys
import tracemalloc

import pytest

from perflog.internal.reading.parser import Parser
from perflog.internal.records.line import MAX_LINE
from perflog.internal.records.record import parse_time
from tests.perflog.internal.reading.lines import (
    BLOCK,
    CASES,
    OSLO,
    OWN,
    SCRIPT,
    TABBED,
    parse,
    records,
    rejected,
)

LINES = [OWN, *(f"{case['line']}\n".encode() for case in CASES)]
AUTUMN = [
    f"[2026-10-25 {clock}:00] LoadAVG: 1 2 3 4/5\n".encode()
    for clock in ("01:55", "02:05", "02:30", "02:55", "03:05")
]


@pytest.mark.parametrize("line", LINES)
def test_a_half_written_line_never_gives_a_wrong_value(line):
    whole = parse(line)
    for size in range(1, len(line)):
        found = parse(line[:size])
        assert found == whole or [item.line for item in found] == [1]


@pytest.mark.parametrize("next_line", [OWN, TABBED, SCRIPT, LINES[1], LINES[-2]])
def test_a_record_glued_to_a_half_written_line_is_recovered(next_line):
    whole = parse(next_line)
    for line in LINES:
        for size in range(1, len(line)):
            found = parse(line[:size] + next_line)
            assert (records(found), len(rejected(found))) == (whole, 1), line[:size]


@pytest.mark.parametrize("line", [OWN, TABBED, SCRIPT])
def test_a_last_line_that_shows_it_is_whole_needs_no_newline(line):
    assert parse(line[:-1]) == parse(line)


def test_the_torn_mark_alone_is_no_fault():
    assert parse(b"%torn\n" + OWN) == parse(OWN)


@pytest.mark.parametrize("filler", [b"\0", b"x"])
@pytest.mark.parametrize("glue", [b"", b"\n"])
def test_500_mb_without_a_newline_takes_little_memory(filler, glue):
    pieces = [TABBED, *[filler * 2**20] * 500, glue + OWN, SCRIPT]
    tracemalloc.start()
    try:
        found = parse(*pieces)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert records(found) == parse(TABBED + OWN + SCRIPT)
    assert [(item.line, len(item.text)) for item in rejected(found)] == [(2, 200)]
    assert peak < 8 * 2**20


def test_the_longest_line_is_read_and_a_longer_one_is_not():
    longest = OWN.replace(b"=a", b"=" + b"a" * (MAX_LINE - len(OWN) + 1))
    assert len(records(parse(longest, b"\xef\xbb\xbf" + longest[:-1] + b"\r\n"))) == 2
    assert parse(longest.replace(b"=", b"=12345"))[0].cause == "longer than 256 KiB"


def in_segments(segments, modified=None):
    state, found = None, []
    for segment in segments:
        parser = Parser(OSLO, modified, state)
        found += [*parser.feed(segment), *parser.finish()]
        state = json.loads(json.dumps(parser.state))
    return found


def test_a_cut_after_every_line_of_a_block_or_of_the_repeated_hour():
    lines = [*BLOCK.splitlines(keepends=True), *AUTUMN[:4], *AUTUMN[1:]]
    modified = parse_time("2026-10-25T03:05:00Z")
    assert in_segments(lines, modified) == parse(*lines, modified=modified)


def test_lines_in_utc_leave_the_state_alone():
    parser = Parser(OSLO)
    list(parser.feed(SCRIPT + BLOCK[:200].rpartition(b"\n")[0] + b"\n"))
    before = parser.state
    assert [number for number, _ in parser.numbered([(7, OWN), (9, TABBED)])] == [7, 9]
    assert parser.state == before


@pytest.mark.parametrize(
    "unit",
    [b"1", b" ", b",", b"1,", b"a=", b"d= ", b";", b"%41", b"A-", b"[", OWN[:29], SCRIPT[:38]],
)
def test_long_repeats_take_a_linear_number_of_steps(unit):
    """A regex that went quadratic on 250 kB would run into the test's time limit instead."""
    starts = [
        b"",
        OWN[:29],
        OWN[:-12],
        OWN[:-9],
        TABBED[:21],
        TABBED[:-12],
        SCRIPT[:22],
        SCRIPT[:-7],
    ]
    starts += [SCRIPT[:38] + b"JobHandling, ", BLOCK[:19], BLOCK[: BLOCK.index(b"arched")]]

    def calls(size):
        events = []
        sys.setprofile(lambda *event: events.append(None))
        try:
            for start in starts:
                parse(start + unit * (size // len(unit)) + b"!: 1\n")
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(4000) < 5 * calls(1000)
    for start in starts:
        parse(start + unit * (250_000 // len(unit)) + b"!: 1\n")
