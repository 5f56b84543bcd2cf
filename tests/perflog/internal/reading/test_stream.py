import bz2
import gzip
import lzma
import os
import re

import pytest

import perflog
from perflog.internal.compression import zstd
from perflog.internal.errors import PerflogError
from tests.perflog.internal.reading.lines import BLOCK, CASES, OSLO, OWN, TABBED, parse
from tests.support.commands import SAMPLES

CLEAN = b"".join([*(f"{case['line']}\n".encode() for case in CASES), BLOCK, OWN])

VARIANTS = {
    "gzip": gzip.compress,
    "gzip members": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "zstd": zstd.compress,
    "xz": lzma.compress,
    "bzip2": bz2.compress,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "byte order mark": lambda data: b"\xef\xbb\xbf" + data,
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "blank lines": lambda data: data.replace(b"\n", b"\n \t\n\n"),
    "comments": lambda data: data.replace(b"\n", b"\n # " + TABBED),
    "title": lambda data: b"Timings of ce1, 25 December 2026\n=====\ntime\tname\tid\n" + data,
    "spaces for tabs": lambda data: data.expandtabs(8),
    "padding": lambda data: data.replace(b"\n", b" \t\n  "),
    "no last newline": lambda data: data[:-1],
    "unit case": lambda data: re.sub(rb" (ns|kB|B/s)\b", lambda m: m[0].swapcase(), data),
    "name case": lambda data: re.sub(
        rb"\b(DTR_[lt][a-z]+|DTRSize|Job\w+|LoadAVG|[A-Z]+-[A-Z-]+|[a-z]+timing|dtrthroughput)",
        lambda match: match[0].swapcase(),
        data,
    ),
    "decimal comma": lambda data: re.sub(rb"(?<=[ \t]\d)\.(?=\d+\s)", b",", data),
}


def refuse(rejected):
    pytest.fail(str(rejected))


def read(tmp_path, data, **options):
    (tmp_path / "file").write_bytes(data)
    return list(perflog.read(tmp_path / "file", timezone="Europe/Oslo", **options))


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_have_it_gives_the_same_records(tmp_path, name):
    variant = VARIANTS[name](CLEAN)
    assert variant != CLEAN
    assert read(tmp_path, variant, on_rejected=refuse) == parse(CLEAN)


def test_latin_1_and_utf_8_may_share_a_file(tmp_path):
    lines = [OWN.replace(b"=a", "=blåbær".encode(encoding)) for encoding in ("latin-1", "utf-8")]
    assert [record.params["dtr"] for record in read(tmp_path, b"".join(lines))] == ["blåbær"] * 2


@pytest.mark.parametrize("data", [TABBED[25:] + OWN, b"only words\n", OWN + b"Title\n" + OWN])
def test_what_is_no_title_is_reported(tmp_path, data):
    skipped = []
    read(tmp_path, data, on_rejected=skipped.append)
    assert len(skipped) == 1


def test_skipped_lines_give_one_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"file:2: line skipped \(does not .*\), and 1 more"):
        assert len(read(tmp_path, OWN + b"a\nb\n" + OWN)) == 2


def test_a_cut_off_archive_gives_what_it_holds_and_then_an_error(tmp_path):
    (tmp_path / "file").write_bytes(gzip.compress(OWN * 5000)[:-8])
    found = []
    with pytest.raises(PerflogError, match="file: damaged or cut off"):
        for record in perflog.read(tmp_path / "file"):
            found.append(record)
    assert len(found) == 5000


@pytest.mark.parametrize("name", ["gzip", "zstd", "xz", "bzip2"])
def test_damage_is_the_same_error_in_every_format(tmp_path, name):
    with pytest.raises(PerflogError, match="file: damaged or cut off"):
        read(tmp_path, VARIANTS[name](OWN)[:12] + b"\xff" * 100)


def test_a_binary_profile_of_arc_5_holds_no_lines(tmp_path):
    assert read(tmp_path, gzip.compress(b"NYTProf 5 0\n\0\1"), on_rejected=refuse) == []


def test_the_files_time_settles_the_repeated_hour(tmp_path):
    path = tmp_path / "file"
    path.write_text("[2026-10-25 02:30:00] scan-ll-job, llq: 1.000\n")
    for modified in (1792888200, 1792891800):
        os.utime(path, (modified, modified))
        assert [each.time.timestamp() for each in perflog.read(path, timezone=OSLO)] == [modified]


def test_no_line_of_a_real_compute_element_is_rejected():
    paths = (SAMPLES / "arc6-slurm").glob("*.perflog")
    assert sum(len(list(perflog.read(path, on_rejected=refuse))) for path in paths) == 391
