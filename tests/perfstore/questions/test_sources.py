"""Every query command gives the same answer from a running store, a stopped one and local files."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from perfstore.__main__ import main
from perfstore.demo.authority import Authority
from tests.support.commands import write_arcconf
from tests.support.serving import StoreThread

HOST = "ce1.example.org"
START = datetime(2026, 3, 2, tzinfo=UTC)
PERIOD = "--since 2026-03-02T06:00Z --until 2026-03-02T12:00Z"
#: Each command, with something that its answer must hold.
COMMANDS = {
    f"records {PERIOD} --where value>5s": "jobstage",
    f"summary {PERIOD} --by metric,exit --step 1h --format csv": "lrmscalltiming,1,",
    f"summary {PERIOD} --by metric --approximate": "SCAN-JOBS",
    f"export {PERIOD} --format json": '"command": "sbatch"',
    "export --format csv --where metric=none": "time,host",
    f"findings {PERIOD}": "sbatch",
    f"explain {PERIOD} --host {HOST.upper()}. --format json": '"SCAN-JOBS"',
    f"explain {PERIOD} --host {HOST} --metric lrmscalltiming": "a finding of another kind",
    f"explain {PERIOD} --host {HOST}": "the kind failing, about the batch command sbatch",
    f"explain {PERIOD} --host ce1": f"the nearest name is {HOST}",
    f"explain {PERIOD} --metric SCAN-JOBS": "ARC 7",
    f"jobs {PERIOD} --where seconds>50s --format csv": "abcdef,4711",
    f"releases {PERIOD}": "changed its ARC version in the period",
    "job 4711": "Job abcdef",
    "job 4712": "no job that you may see",
}


def lines():
    """Twelve hours. In the last three a scan is slow, and every submission fails."""

    def line(minute, system, metric, seconds, **params):
        time = START + timedelta(minutes=minute)
        return format_record(
            Record(time, HOST, "ARC 7", system, None, None, metric, params, seconds, "s")
        )

    for minute in range(0, 720, 2):
        is_bad, noise = minute >= 540, 1 + minute % 7 / 100
        yield line(minute, "arex", "SCAN-JOBS", noise * (2 if is_bad else 0.1))
        outcome = {"exit": "1"} if is_bad else {}
        yield line(minute, "backends", "lrmscalltiming", noise, command="sbatch", **outcome)
    yield line(719, "arex", "jobstage", 60, jobid="abcdef", stage="run")
    yield line(719, "arex", "jobturnaround", 60, jobid="abcdef", localid="4711")


def perfstore(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    return result.exit_code, result.output


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The options for each of three places that hold the same lines."""
    top = tmp_path_factory.mktemp("sources")
    file = top / "perf/arex.perflog"
    file.parent.mkdir()
    file.write_bytes(b"".join(lines()))
    conf = write_arcconf(top / "arc.conf", f"[common]\nhostname = {HOST}\n", perflogdir=file.parent)
    assert perfstore("import", "--data", top / "data", "--host", HOST, file) == (0, "")
    with StoreThread(top / "store", Authority(top / "ca")) as store:
        store.put(store.authority.host(HOST), file.name, file.read_bytes())
        yield store.client_options(), ("--data", top / "data"), ("--local", "--config", conf)


@pytest.mark.parametrize("command", COMMANDS)
def test_url_data_and_local_give_the_same_answer(sources, command, monkeypatch):
    monkeypatch.setattr(os, "nice", lambda _: 0)  # It would last for the rest of the tests.
    url, data, local = (perfstore(*command.split(), *options) for options in sources)
    assert COMMANDS[command] in url[1]
    assert data == url
    # `findings --local` ends by saying how far back the host's own files go.
    assert (local[0], local[1].partition("These are this host's own")[0]) == url


def test_hosts_counts_the_same_records_everywhere(sources, monkeypatch):
    monkeypatch.setattr(os, "nice", lambda _: 0)
    for options in sources:
        assert '"records": 722' in perfstore("hosts", "--format", "json", *options)[1]
