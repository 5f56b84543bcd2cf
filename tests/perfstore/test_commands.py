"""The commands that query and maintain a store, as a user runs them."""

import gzip
import json
import os
import pty
import select
import subprocess
import termios

import duckdb
import pytest
from cryptography.hazmat.primitives import serialization

from perfstore.demo.authority import Authority
from tests.support.commands import SAMPLES, argv, run
from tests.support.serving import StoreThread
from tests.support.uploads import flip, lines, packs

AREX = SAMPLES / "arc6-slurm"


def perfstore(*args, **options):
    return run("perfstore", *args, **options)


def rows(*args, **options):
    output = perfstore(*args, "--format", "json", **options).stdout
    return [json.loads(line) for line in output.splitlines()]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A running store with the A-REX sample."""
    directory = tmp_path_factory.mktemp("commands")
    with StoreThread(directory / "store", Authority(directory / "ca")) as running:
        host = running.authority.host("ce1.example.org")
        for path in sorted(AREX.glob("*.perflog")):
            assert running.put(host, path.name, path.read_bytes()).json()["rejected"] == 0
        yield running


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """A stopped store with the same files, imported twice."""
    data = tmp_path_factory.mktemp("imported") / "data"
    for _ in range(2):
        result = perfstore(
            *("import", "--data", data, "--host", "CE1.example.org", "--timezone", "UTC"),
            *sorted(AREX.glob("*.perflog")),
        )
        assert result.stdout + result.stderr == ""
    return data


#: For each file: an awk program that finds the metric and value of each line, and their filter.
AWK = {
    "arex.perflog": (r'BEGIN { FS = "\t" } { emit($2, $4 / 1e9) }', "system = arex"),
    "data.perflog": (
        r"""BEGIN { FS = "\t" }
        $2 == "DTR_total" { emit("numberofdtr", $3) }
        $2 == "DTRSize" { emit("dtrsize", $4) }
        $2 ~ /^DeliveryTransferTime/ { emit("transfertime", $4 / 1e9) }
        $2 ~ /^SchedulerTransferTime/ { emit("schedulertime", $4 / 1e9) }""",
        "system = data",
    ),
    "submission.perflog": (
        """/JobScriptCreation/ { emit("jobcreationtiming", $NF) }
        /JobSubmission/ { emit("jobsubmissiontiming", $NF) }""",
        "subsystem ~ submit-*",
    ),
    "backends.perflog": (
        """/Traversal/ { emit("controldirscantiming", $NF) }
        /squeue/ { emit("lrmscalltiming", $NF) }
        /JobHandling/ { emit("jobhandlingtiming", $NF) }""",
        "subsystem ~ scan-*",
    ),
    "infosys.perflog": ('BEGIN { FS = "," } { emit($5, $8) }', "system = infosys"),
}
TOTALS = r"""
    function emit(metric, value) { count[metric]++; sum[metric] += value }
    END { for (metric in count) printf "%s %d %.12f\n", metric, count[metric], sum[metric] }"""


@pytest.mark.parametrize("name", AWK)
def test_counts_and_sums_of_the_arex_sample_equal_those_of_awk(store, name):
    program, where = AWK[name]
    output = subprocess.check_output(
        ["awk", program + TOTALS, AREX / name], text=True, env={**os.environ, "LC_ALL": "C"}
    )
    expected = {
        metric: (int(count), pytest.approx(float(total), abs=1e-11))
        for metric, count, total in map(str.split, output.splitlines())
    }
    found = store.query("summary", where=where, by="metric")
    assert {row["metric"]: (row["count"], row["sum"]) for row in found} == expected
    assert sum(row["count"] for row in found) == (AREX / name).read_bytes().count(b"\n")


def test_export_takes_its_format_from_the_name(store, imported, tmp_path):
    perfstore("export", "--data", imported, tmp_path / "all.parquet")
    perfstore("export", *store.client_options(), tmp_path / "all.csv")
    counts = [
        duckdb.execute(
            f"SELECT count(*) FROM read_{kind}(?)", [str(tmp_path / f"all.{kind}")]
        ).fetchone()[0]
        for kind in ("parquet", "csv")
    ]
    assert counts == [rows("hosts", "--data", imported)[0]["records"]] * 2


def test_import_goes_on_past_a_bad_file_and_hosts_lists_bad_lines(tmp_path):
    data, cut = tmp_path / "data", tmp_path / "cut.gz"
    cut.write_bytes(gzip.compress(lines([9]))[:-9])
    result = perfstore(
        *("import", "--data", data, "--host", "ce1", tmp_path / "absent", cut, tmp_path, "-"),
        input=gzip.compress(lines([1]) + b"bad \x1b[2J\n"),
        text=False,
        status=1,
    )
    errors = result.stderr.decode().splitlines()
    causes = ["absent: No such", "cut off", "Is a directory", "1 rejected", "3 of 4 files"]
    assert [cause in line for cause, line in zip(causes, errors, strict=True)] == [True] * 5
    assert [row["value"] for row in rows("records", "--data", data)] == [1]
    assert "bad \\x1b[2J" in perfstore("hosts", "--data", data, "--rejected", "ce1").stdout
    assert perfstore("hosts", "--data", data, "--rejected", "ce2").stdout == ""


def test_verify_is_silent_or_names_each_fault(tmp_path):
    perfstore("import", "--data", tmp_path, "--host", "ce1", AREX / "arex.perflog")
    result = perfstore("verify", "--data", tmp_path)
    assert result.stdout + result.stderr == ""
    flip(packs(tmp_path)[0], -20)
    result = perfstore("verify", "--data", tmp_path, status=1)
    assert "from ce1 is damaged" in result.stdout and "backup" in result.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["records"], "give --url or --data or --local, or set PERFSTORE_URL"),
        (["records", "--url", "https://127.0.0.1:1", "--data", "."], "not both"),
        (["summary", "--data", "absent"], "absent holds no store"),
        (["hosts", "--data", "absent", "--rejected", "\udcff"], "is not a host name"),
        (["import", "--data", "new", "--host", "../x", "-"], "is not a host name"),
    ],
)
def test_bad_usage_is_one_line(args, cause, tmp_path):
    (line,) = perfstore(*args, status=2, cwd=tmp_path).stderr.splitlines()
    assert cause in line
    assert list(tmp_path.iterdir()) == []


def test_the_data_of_a_running_store_points_to_url(store):
    assert "--url" in perfstore("summary", "--data", store.data, status=75).stderr


@pytest.fixture
def globus(store, tmp_path):
    """The environment of a reader whose key in ~/.globus has a passphrase."""
    key = serialization.load_pem_private_key(store.reader.key.read_bytes(), None)
    encryption = serialization.BestAvailableEncryption(b"open sesame")
    pem = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    (tmp_path / ".globus").mkdir()
    (tmp_path / ".globus/userkey.pem").write_bytes(key.private_bytes(*pem, encryption))
    (tmp_path / ".globus/usercert.pem").write_bytes(store.reader.cert.read_bytes())
    return {"HOME": str(tmp_path), "PERFSTORE_URL": store.url}


def test_the_passphrase_is_asked_for_on_the_terminal(store, globus):
    terminal, theirs = pty.openpty()
    process = subprocess.Popen(
        [
            "setsid",
            "--wait",
            "--ctty",
            *argv("perfstore", "hosts", "--ca-dir", store.authority.ca_dir),
        ],
        stdin=theirs,
        stderr=theirs,
        stdout=subprocess.PIPE,
        env={**os.environ, **globus},
    )
    shown = b""
    while (
        not shown.endswith(b" ") or b":" not in shown or termios.tcgetattr(theirs)[3] & termios.ECHO
    ):
        assert process.poll() is None, shown
        if select.select([terminal], [], [], 0.05)[0]:
            shown += os.read(terminal, 1000)
    os.write(terminal, b"open sesame\n")
    assert b"Passphrase" in shown and b"ce1.example.org" in process.communicate()[0]
    os.close(terminal)
    os.close(theirs)


def test_with_no_terminal_an_encrypted_key_is_an_error(store, globus):
    options = {"env": globus, "status": 1, "start_new_session": True}
    result = perfstore("hosts", "--ca-dir", store.authority.ca_dir, **options)
    assert "no terminal to ask for its passphrase" in result.stderr


def test_without_the_extra_the_client_works_and_the_rest_say_what_to_install(store, tmp_path):
    hidden = ["aiohttp", "duckdb", "jinja2", "OpenSSL", "opensearchpy", "plotly"]
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; sys.modules.update(dict.fromkeys({hidden}))"
    )
    plain = {"env": {"PYTHONPATH": tmp_path}, "cwd": tmp_path}
    assert "reindex" in perfstore("--help", **plain).stdout
    for command in (["records"], ["summary"], ["hosts"], ["export", "--format", "csv"]):
        assert perfstore(*command, *store.client_options(), **plain).stdout
    needy = ["records", "summary", "hosts", "export", "verify", "reindex", "import --host ce1 -"]
    for command in needy:
        result = perfstore(*command.split(), "--data", "data", status=1, **plain)
        (line,) = result.stderr.splitlines()
        assert "pip install '.[store]'" in line


@pytest.mark.parametrize("command", ["records", "summary", "export", "explain --metric SCAN-JOBS"])
def test_times_are_read_in_the_zone_given(imported, command):
    query = (*command.split(), "--data", imported, "--since", "2026-12-25T01:00")
    query += ("--until", "2026-12-25T12:00", "--timezone")
    assert rows(*query, "UTC")
    assert rows(*query, "+05:00") == []
