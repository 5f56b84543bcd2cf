"""`perflog show` and `perflog summary`."""

import gzip
import json
import os

import pytest

from perflog.internal.compression import zstd
from perflog.internal.files.names import local_files
from tests.perflog.internal.reading.lines import SCRIPT
from tests.support.commands import SAMPLES, run, write_arcconf

AREX = SAMPLES / "arc6-slurm" / "arex.perflog"


def line(second):
    return f"2026-12-25T08:00:{second:02}Z\tDTR_total\t{second}\t0 ns\n".encode()


def answer(*args, **options):
    result = run("perflog", *args, "--format", "json", **options)
    return [json.loads(each) for each in result.stdout.splitlines()]


def test_by_default_every_local_file_is_shown_once_in_time_order(tmp_path):
    files = {
        "data.perflog": line(7),
        "data.perflog.1": line(6),
        "data.perflog.1.gz": gzip.compress(line(6))[:20],
        "data.perflog-20261225.gz": gzip.compress(line(1)),
        "data.perflog.1.gz-2026122508.backup": gzip.compress(line(5)),
        "spool/data-a.perflog": line(4),
        "spool/data-b.perflog.zst": zstd.compress(line(2)),
        "spool/intake/0123-data.perflog.2.gz": gzip.compress(line(3)),
        "spool/ledger": b"{}",
        "arc-version": b"ARC 6.17.0\n",
    }
    (tmp_path / "spool/intake").mkdir(parents=True)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    found = answer("show", env={"PERFLOG_DIR": tmp_path})
    assert [record["value"] for record in found] == [1, 2, 3, 4, 5, 6, 7]


def test_files_that_are_rotated_while_being_listed_are_read_once(tmp_path):
    (tmp_path / "spool").mkdir()
    for name in "ab":
        (tmp_path / f"{name}.perflog").write_text(name)
    found = []
    for _, file in local_files(tmp_path, pytest.fail):
        found.append(file.read())
        for path in list(tmp_path.glob("*.perflog")):
            path.rename(tmp_path / "spool" / path.name)
    assert found == [b"a", b"b"]


def test_a_fifo_or_link_in_the_directory_is_reported_and_not_opened(tmp_path):
    os.mkfifo(tmp_path / "a.perflog")
    (tmp_path / "b.perflog").symlink_to(AREX)
    (tmp_path / "c.perflog").write_bytes(line(1))
    result = run("perflog", "show", tmp_path, status=1)
    assert len(result.stdout.splitlines()) == 2
    assert "a.perflog: not a regular file" in result.stderr
    assert "b.perflog: a symbolic link" in result.stderr


def test_skipped_data_is_named_and_the_rest_is_shown(tmp_path):
    (tmp_path / "f").write_bytes(line(1) + b"\x1b[2J\n" + line(2))
    result = run("perflog", "show", "gone", "f", "--format", "csv", status=1, cwd=tmp_path)
    assert len(result.stdout.splitlines()) == 3
    assert result.stderr.splitlines() == [
        "perflog: gone: No such file or directory",
        "perflog: f:2: skipped: does not start with a time",
        "perflog: 1 line and 1 file could not be read",
    ]


def test_compressed_standard_input():
    (record,) = answer("show", "-", input=gzip.compress(line(3)), text=False)
    assert record["value"] == 3


def test_the_zone_is_the_options_or_the_configurations_or_the_hosts(tmp_path):
    def hour(*args):
        (record,) = answer("show", "-", *args, input=SCRIPT.decode(), env={"TZ": "Asia/Tokyo"})
        return record["time"][11:13]

    config = ["--config", write_arcconf(tmp_path / "arc.conf", perflog_timezone="Europe/Oslo")]
    assert [hour(), hour(*config), hour(*config, "--timezone", "UTC")] == ["00", "08", "09"]


def test_a_named_file_can_be_read_without_the_hosts_configuration(tmp_path):
    result = run("perflog", "show", AREX, env={"ARC_CONFIG": tmp_path})
    assert "cannot read" in result.stderr
    run("perflog", "show", env={"ARC_CONFIG": tmp_path}, status=2)


def test_typed_times_are_in_the_given_zone():
    times = ["--since", "2026-12-25 09:00:02", "--until", "2026-12-25T08:00:04Z"]
    lines = b"".join(map(line, range(6))).decode()
    found = answer("show", "-", *times, "--timezone", "Europe/Oslo", input=lines)
    assert [record["value"] for record in found] == [2, 3]


def test_summary_agrees_with_the_files_own_columns():
    columns = [each.split() for each in AREX.read_text().splitlines()]
    slow = [int(each[3]) for each in columns if each[1].startswith("SUB") and int(each[3]) > 10**7]
    where = "metric ~ SUB* and value > 10ms"
    (row,) = answer("summary", AREX, "--where", where, "--by", "system", "--step", "1d")
    assert (row["time"], row["count"]) == ("2026-12-25T00:00:00.000000Z", len(slow))
    assert row["sum"] == pytest.approx(sum(slow) / 1e9)


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("--where", "value >", "bad filter at position 8"),
        ("--since", "01/02/2026", "is not a time"),
        ("--timezone", "Mars", "is not a time zone"),
        ("--by", "time", "give a step"),
    ],
)
def test_bad_usage_is_one_line(option, text, message):
    (error,) = run("perflog", "summary", option, text, status=2).stderr.splitlines()
    assert error.startswith(f"perflog: {option}: ")
    assert message in error


def test_nothing_to_show_is_no_error_and_creates_nothing(tmp_path):
    assert run("perflog", "show", env={"PERFLOG_DIR": tmp_path / "none"}).stdout == ""
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("args", "told"),
    [
        (["--where", "Metric = SCAN-JOBS"], "did you mean metric?"),
        (["--where", "metric = scan-jobs"], "did you mean SCAN-JOBS?"),
        (["--since", "tomorrow"], "in the future"),
        (["--since", "1h", "--until", "2h"], "not after its start"),
        (["--until", "2h", "--since", "1h"], "not after its start"),
        (["--by", "Host"], "did you mean host?"),
    ],
)
def test_a_slip_is_named_also_with_no_terminal(args, told):
    (warning,) = run("perflog", "summary", AREX, *args).stderr.splitlines()
    assert told in warning


@pytest.mark.parametrize(
    ("args", "values"), [([], [1]), (["--timezone", "UTC"], [1, 2]), (["."], [1, 2, 3])]
)
def test_since_passes_over_files_that_were_last_written_before_it(tmp_path, args, values):
    since = 1798185600  # The minute of `line`.
    for value, age in ((1, 240), (2, 360), (3, 3 * 86400)):
        path = tmp_path / f"data.perflog.{value}"
        path.write_bytes(line(value))
        os.utime(path, (since - age, since - age))
    found = answer(
        "show", "--since", f"@{since}", *args, env={"PERFLOG_DIR": tmp_path}, cwd=tmp_path
    )
    assert sorted(record["value"] for record in found) == values
