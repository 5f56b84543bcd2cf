"""Job files are written by any user, and read by root and by the job's next commit."""

from contextlib import suppress
from datetime import datetime, timezone
from functools import partial

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from perflog import jobmon
from perflog.internal.jobfiles import records, toml
from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from tests.perflog.jobmon.writers import in_c, in_python, job_environment

JOB = {"jobid": "7", "uid": "1"}

_KEYS = [b"a", b"b", b"a.b", b'"a.b"', b'"\\u0000"', b'""', b"'\xc3\xb8'", b"a." * 130 + b"a"]
_VALUES = [
    *(b"1", b"-0", b"007", b"0x7f", b"9" * 19, b"9" * 5000, b"1e400", b"nan", b"1.5", b"true"),
    *(b'"x"', b'"\\ud800"', b'"\\u2028,;%"', b"'''\n'''", b"[1, [{a = 0x" + b"f" * 5000 + b"}]]"),
    *(b"{a.b = 1}", b"{}", b"0001-01-01T00:00:00+23:59", b"24:00:00", b"[" * 2000),
]
_lines = (
    st.tuples(st.sampled_from(_KEYS), st.sampled_from(_VALUES)).map(b" = ".join)
    | st.sampled_from([b"[a]", b"[[a]]", b"[a.b]", b"# note", b"\xef\xbb\xbf", b"\r"])
    | st.binary(max_size=6)
)
_files = st.lists(_lines, max_size=4).map(lambda lines: b"".join(line + b"\n" for line in lines))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def _record(fact):
    return Record(datetime.now(timezone.utc), "wn1", None, "jobmon", None, None, *fact)


@given(_files, st.sampled_from(["config", "progress"]))
def test_any_file_gives_records_and_the_same_ones_through_a_blob(content, kind):
    facts = records.as_facts(kind, content, JOB)
    assert all(format_record(_record(fact)).count(b"\n") == 1 for fact in facts)
    decoded = records.decode_blob(_record(records.as_blob(kind, content, JOB)))
    assert [tuple(record[6:]) for record in decoded] == facts


@given(_files)
@example(b'a = 1\n"a.b" = 1\n')
def test_a_commit_adds_to_any_file_or_leaves_it_as_it_was(driver, directory, content):
    path = directory / "7.progress"
    for write in (partial(in_c, driver), in_python):
        path.write_bytes(content)
        write([("progress", "new", 1)], job_environment(directory))
        if path.read_bytes() != content:
            after = jobmon.read(path)
            assert after.pop("new") == 1
            with suppress(ValueError):  # C takes 007 for 7, which TOML does not.
                assert toml.dump(after) == toml.dump(toml.parse(content))
