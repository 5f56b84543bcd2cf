"""Any name and number give datagrams that statsd servers read, and any address a clear answer."""

import re

from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.errors import UsageError
from perflog.stats import _wire
from perflog.stats._server import Server

LINE = re.compile(rb"([A-Za-z0-9_.-]{1,120}):([-+]?[0-9][0-9.e+-]*)\|(c|g|ms)")

_names = st.text(st.characters() | st.sampled_from(":|@#\n\udc80"), min_size=1, max_size=150)
_numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**300), 10**300)


@given(st.lists(st.tuples(_names, _numbers), max_size=20), _names)
def test_a_server_reads_back_each_count_and_level(stats, prefix):
    messages, expected = [], []
    for name, number in stats:
        name = _wire.wire_name(prefix, _wire.clean_name(name))
        messages += [_wire.counter(name, number), _wire.gauge(name, number)]
        reset = [(name, 0, "g")] if number < 0 else []
        expected += [(name, float(number), "c"), *reset, (name, float(number), "g")]
    datagrams = list(_wire.datagrams(messages))
    assert all(0 < len(datagram) <= _wire.MAX_DATAGRAM for datagram in datagrams)
    lines = [LINE.fullmatch(line) for datagram in datagrams for line in datagram.split(b"\n")]
    assert [(line[1].decode(), float(line[2]), line[3].decode()) for line in lines] == expected


@given(st.floats(0, 1e300, exclude_max=True))
def test_any_duration_is_one_timing(seconds):
    line = LINE.fullmatch(_wire.timing("t", seconds).encode())
    assert abs(float(line[2]) - seconds * 1000) <= max(1e-6, seconds * 1e-9)


_PIECES = [*"[]:.%- \n\0\udc80\u0661", "::1", "127.0.0.1", "localhost", "a" * 300, "8125", "99999"]


@given(st.lists(st.sampled_from(_PIECES), max_size=5).map("".join), st.sampled_from(["", ":8125"]))
def test_any_address_is_taken_or_refused_by_name(host, port):
    # Making a server sends nothing, and asks no name server.
    try:
        Server(host + port, print)
    except UsageError as error:
        assert str(error).startswith("PERFLOG_STATSD=")
    else:
        assert re.search(r":[0-9]+\s*$", host + port)
