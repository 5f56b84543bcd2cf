"""Any arc.conf gives a configuration, with each of its problems named."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.config.fields import OPTIONS
from perflog.internal.config.load import read_config

_BLOCKS = ["[common]", "[arex]", "[grid-manager]", "[custom:perflog]", "[lrms]", "[", "[:]"]
_NAMES = [*OPTIONS, "lrms", "controldir", "sessiondir", "cachedir", "hostname", "x509_host_key"]
_PIECES = [
    *"/.%*~\"' \t\0\x1f\xa0\ufeff=@ø\u0661\u212a",
    "..",
    "%W",
    "yes",
    "1",
    "G",
    "https://",
    "UTC",
]

_values = st.text(max_size=12) | st.lists(st.sampled_from(_PIECES), max_size=5).map("".join)
_lines = st.sampled_from(_BLOCKS) | st.tuples(st.sampled_from(_NAMES), _values).map("=".join)
_texts = st.tuples(st.sampled_from(_BLOCKS), st.lists(_lines, max_size=12)).map(
    lambda parts: "\n".join([parts[0], *parts[1]])
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "arc.conf"


@given(
    _texts,
    st.sampled_from(["utf-8", "utf-16", "utf-32-be", "latin-1"]),
    st.binary(max_size=4),
    st.integers(0, 200),
)
def test_damage_anywhere_raises_nothing(path, text, encoding, junk, place):
    content = text.encode(encoding, "replace")
    path.write_bytes(content[:place] + junk + content[place:])
    config = read_config(path, environ={})
    assert all(str(path) in problem for problem in (*config.problems, *config.arc.unreadable))
    for ours in (config.directory, *config.jobmon_dirs):
        assert ours.is_absolute() and b"\0" not in bytes(ours)
    assert config.max_size > 0 and config.keep_days >= 0


@given(_texts, st.sampled_from(["utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n", "\r"]))
def test_the_encoding_and_the_line_ends_change_nothing(path, text, encoding, end):
    text = "# arc.conf\n" + text.replace("\r", "")
    path.write_bytes(text.encode())
    plain = read_config(path, environ={})
    path.write_bytes(text.replace("\n", end).encode(encoding))
    assert read_config(path, environ={}) == plain
