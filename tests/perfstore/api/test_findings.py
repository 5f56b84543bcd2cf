"""Findings reach people: the route, the client, the command, Nagios and Prometheus."""

import gzip
import json
import re
import socket
import threading
from datetime import UTC, datetime, timedelta

import pytest

from perfstore.__main__ import main
from perfstore.client import Client, StoreWarning
from perfstore.client._judged import Judged
from perfstore.demo.authority import Authority
from perfstore.incidents.service import Incidents
from tests.perfstore.test_local import write_site
from tests.support.commands import runner
from tests.support.serving import StoreThread
from tests.support.uploads import packs

NOW = datetime.now(UTC)
SLOW, WELL, NEW, GONE, OVER = (
    f"{name}.example.org" for name in ["slow", "well", "new", "gone", "over"]
)
SLOWED = timedelta(hours=5)


def calls(host, hours=72, slow=lambda age: 1, until=timedelta(0)):
    """Two batch commands every five minutes. `slow` gives squeue's factor from a record's age."""
    ages = (until + timedelta(minutes=minutes) for minutes in range(hours * 60, 0, -5))
    return "".join(
        f"{NOW - age:%FT%T.%f}Z, {host}, -, backends, -, -, lrmscalltiming, command={command}, "
        f"{(0.1 + age.seconds % 7 / 1000) * (slow(age) if command == 'squeue' else 1):f} s\n"
        for age in ages
        for command in ("squeue", "sbatch")
    ).encode()


FILES = {
    SLOW: calls(SLOW, slow=lambda age: 4 if age <= SLOWED else 1),
    OVER: calls(OVER, slow=lambda age: 20 if SLOWED < age < 2 * SLOWED else 1),
    GONE: calls(GONE, until=SLOWED),
    WELL: calls(WELL),
    NEW: calls(NEW, hours=1)[:1000].rpartition(b"\n")[0],
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("findings")
    with StoreThread(directory / "store", Authority(directory / "ca")) as running:
        running.sites = {host: running.authority.host(host) for host in FILES}
        for host, content in FILES.items():
            assert running.put(running.sites[host], "f", content).json()["rejected"] == 0
        yield running


def findings(*words):
    return runner().invoke(main, ["findings", *map(str, words)])


def scrape(store, credential, **headers):
    page = store.request("GET", "/metrics/store", credential, headers=headers).text
    return {name: float(value) for name, value in re.findall(r"(?m)^(\w.*) (\S+)$", page)}


def test_the_route_gives_rows_worst_first_and_names_the_hosts_that_it_could_not_judge(store):
    reply = store.request("GET", "/v1/findings", store.reader)
    silent, slow, over = map(json.loads, reply.text.splitlines())
    assert [(row["host"], row["kind"]) for row in (silent, slow, over)] == [
        (GONE, "silent"),
        (SLOW, "slower"),
        (OVER, "slower"),
    ]
    assert (slow["params"], slow["ended"], round(slow["ratio"])) == ({"command": "squeue"}, None, 4)
    assert abs(datetime.fromisoformat(slow["onset"]) - (NOW - SLOWED)) <= timedelta(minutes=5)
    judged = json.loads(reply.headers["Perflog-Judged"])
    assert (judged["judged"], judged["unjudged"], list(judged["reasons"])) == (4, 1, [NEW])


def test_the_client_warns_of_a_host_that_could_not_be_judged(store):
    files = {"cert": store.reader.cert, "key": store.reader.key, "ca_dir": store.authority.ca_dir}
    with Client(store.url, **files) as client:
        well = client.findings(f"{WELL.upper()}.")
        assert (well, well.judged, well.reasons) == ([], 1, {})
        for ask in (client.findings, client.explain):
            with pytest.warns(StoreWarning, match=f"could not tell for {NEW}, because"):
                assert list(ask(NEW).reasons) == [NEW]
        assert client.findings(SLOW, until=NOW - 2 * SLOWED) == []


def test_the_command_speaks_in_sentences_and_keeps_all_clear_apart_from_could_not_tell(store):
    said = findings(*store.client_options()).stdout
    assert re.search(rf"(?m)^WARNING \[\w+\] {SLOW}: .* squeue has been 4\.\d times slower", said)
    assert "Nothing slowed, stopped or began to fail on 1 other host." in said
    assert f"Could not tell for {NEW}, because" in said
    new = findings("--format", "json", *store.client_options(store.sites[NEW]))
    assert (new.stdout, new.stderr.count("could not tell")) == ("", 1)


@pytest.mark.parametrize("slip", ["slow", "slow.exmaple.org"])
def test_a_mistyped_host_is_matched_only_with_those_that_the_caller_may_see(store, slip):
    assert SLOW in findings("--host", slip, *store.client_options()).stdout
    assert SLOW not in findings("--host", slip, *store.client_options(store.sites[WELL])).stdout


@pytest.mark.parametrize(
    ("host", "status", "start"),
    [
        (WELL, 0, "OK: nothing"),
        (OVER, 0, "OK: nothing"),
        (SLOW, 1, f"WARNING: {SLOW}: The batch system answers slowly"),
        (GONE, 2, f"CRITICAL: {GONE}: The host has sent nothing"),
        (NEW, 3, "UNKNOWN: could not tell"),
    ],
)
def test_nagios_gets_the_present_state_of_a_sites_own_host(store, host, status, start):
    result = findings("--nagios", *store.client_options(store.sites[host]))
    assert (result.exit_code, result.stdout[: len(start)], result.stderr) == (status, start, "")
    performance = result.stdout.splitlines()[0].split(" | ")[1]
    assert re.fullmatch(r"(\w+=\d+;;;0 ?)+", performance)


@pytest.mark.parametrize(
    "mistake",
    [["--bogus"], ["--since", "a|b"], ["--cert", "absent"], ["--local"], ["--format", "csv"]],
)
def test_any_mistake_is_unknown_to_nagios_and_never_critical(store, mistake):
    result = findings("--nagios", *store.client_options(), *mistake)
    assert result.exit_code == 3
    assert re.fullmatch(r"UNKNOWN: [^|\n]+\n", result.stdout)


def test_nagios_gets_an_answer_in_time_from_a_store_that_gives_none(store):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"https://127.0.0.1:{mute.getsockname()[1]}"
        result = findings("--nagios", *store.client_options(), "--url", url, "--timeout", 0.2)
    assert (result.exit_code, result.stdout[:27]) == (3, "UNKNOWN: no answer in 0.2 s")


def test_local_files_give_the_same_finding_with_no_store(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("os.nice", lambda _: 19)
    options = "--local", "--config", write_site(tmp_path)
    empty = findings("--nagios", *options)
    assert (empty.exit_code, "because there are no records in" in empty.stdout) == (3, True)
    assert "no records in" in findings(*options).stdout

    published, live = FILES[SLOW].split(b"\n", 1000)[:-1], FILES[SLOW].split(b"\n", 1000)[-1]
    (tmp_path / "perf/spool/backends-a.perflog").write_bytes(b"\n".join([*published, b""]))
    (tmp_path / "perf/backends.perflog").write_bytes(live)
    said = findings(*options).stdout
    assert re.match(r"WARNING \[\w+\] ce1.example.org: .* squeue has been 4\.", said)
    assert "kept for 14 days" in said


def test_local_files_that_cannot_be_read_are_not_taken_for_none(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("os.nice", lambda _: 19)
    options = "--local", "--config", write_site(tmp_path)
    (tmp_path / "perf/backends.perflog.1.gz").write_bytes(gzip.compress(FILES[WELL])[:20])
    assert "perf could be read" in findings(*options).stdout
    (tmp_path / "perf/backends.perflog").write_bytes(FILES[WELL])
    result = findings(*options)
    assert (result.exit_code, "Some files could not be read" in result.stdout) == (1, True)


def test_prometheus_gets_the_lasting_findings_the_uploads_and_the_timings(store):
    series = scrape(store, store.reader)
    labels = f'host="{SLOW}",kind="slower",system="backends",metric="lrmscalltiming"'
    assert [name for name in series if name.startswith("perflog_finding{")] == [
        f'perflog_finding{{host="{GONE}",kind="silent",system="",metric=""}}',
        f"perflog_finding{{{labels}}}",
    ]
    assert series[f'perflog_finding_info{{{labels},params="command=squeue",lead=""}}'] == 1
    assert [series[f'perflog_host_judged{{host="{host}"}}'] for host in (WELL, NEW)] == [1, 0]
    assert series[f'perflog_last_upload_timestamp_seconds{{host="{GONE}"}}'] >= NOW.timestamp()
    timing = f'host="{WELL}",system="backends",metric="lrmscalltiming",statistic="p50"'
    assert series[f"perflog_timing_seconds{{{timing}}}"] == pytest.approx(0.103, rel=0.05)
    assert (series["perflog_scrape_complete"], series["perflog_archive_partial"]) == (1, 0)


def test_prometheus_and_nagios_are_told_of_a_missing_pack(tmp_path, authority):
    with StoreThread(tmp_path, authority) as store:
        store.put(authority.host(WELL), "f", FILES[WELL])
    for lost in (*packs(store.data), *store.data.glob("catalogue*")):
        lost.unlink()
    with store:
        assert scrape(store, store.reader)["perflog_archive_partial"] == 1
        assert "archive is missing" in findings("--nagios", *store.client_options()).stdout


def test_a_scrape_that_runs_out_of_time_gets_what_is_known_and_says_so(store, monkeypatch):
    ended = threading.Event()
    monkeypatch.setattr(Incidents, "report", lambda *_: ended.wait(60))
    series = scrape(store, store.reader, **{"X-Prometheus-Scrape-Timeout-Seconds": "1"})
    ended.set()
    assert series["perflog_scrape_complete"] == 0
    assert not any(name.startswith("perflog_host_judged") for name in series)


def test_one_host_cannot_flood_a_scrape(tmp_path, authority):
    names = [f"{number}%0D{'x' * 200}" for number in range(30)]
    lines = b"".join(FILES[SLOW].replace(b"lrmscalltiming", name.encode()) for name in names)
    with StoreThread(tmp_path, authority) as store:
        store.put(authority.host(SLOW), "f", lines)
        series = scrape(store, store.reader)
    for name in ("perflog_finding{", "perflog_timing_records{"):
        assert sum(each.startswith(name) for each in series) == 20
    assert max(len(each) for each in series if "perflog_incident" not in each) < 300
    assert max(map(len, series)) < 1500
    assert all(map(str.isprintable, series))


def test_a_long_silent_host_is_critical_until_it_is_accepted_as_retired(tmp_path, authority):
    with StoreThread(tmp_path, authority) as store:
        store.put(authority.host(GONE), "f", calls(GONE, hours=12, until=timedelta(days=15)))
        store.put(authority.host(WELL), "f", FILES[WELL])
        assert findings("--nagios", *store.client_options()).exit_code == 2
        (silence,) = store.query("findings")
        accept = ["accept", silence["incident"], *map(str, store.client_options())]
        assert "is accepted" in runner().invoke(main, accept).stdout
        assert findings("--nagios", *store.client_options()).exit_code == 0
        own = findings("--nagios", "--host", GONE, *store.client_options())
        assert (own.exit_code, "retired" in own.stdout) == (3, True)


def test_a_host_that_went_silent_lately_is_critical_for_the_fleet(store):
    assert findings("--nagios", *store.client_options()).stdout.startswith(f"CRITICAL: {GONE}")


def test_an_empty_answer_that_judged_no_one_is_no_all_clear(store, monkeypatch):
    monkeypatch.setattr(Judged, "headers", lambda _: {})
    result = findings("--nagios", *store.client_options(store.sites[WELL]))
    assert (result.exit_code, "did not say what it judged" in result.stdout) == (3, True)


def test_a_timeout_that_is_no_number_is_refused(store):
    result = findings("--timeout", "nan", *store.client_options())
    assert (result.exit_code, "must be a number" in result.stderr) == (2, True)


def test_a_filter_leaves_a_retired_host_out_of_the_check(store):
    where = f"host != {GONE} and host != {NEW} and not host ~ slow*"
    result = findings("--nagios", "--where", where, *store.client_options())
    assert (result.exit_code, "hosts_judged=2;" in result.stdout) == (0, True)
