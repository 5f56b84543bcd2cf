"""An answer says what it leaves out: in its headers, through the client, and by exit status."""

import json
import shutil
import warnings
from datetime import timedelta

import pytest

from perfstore.__main__ import main
from perfstore.client import Client, IncompleteWarning
from perfstore.demo.authority import Authority
from tests.support.commands import runner
from tests.support.serving import StoreThread
from tests.support.uploads import START, flip, lines, packs

HURT, WHOLE = "hurt.example.org", "whole.example.org"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A store that has rebuilt its index from an archive with one damaged segment."""
    directory = tmp_path_factory.mktemp("damaged")
    with StoreThread(directory / "store", Authority(directory / "ca")) as store:
        store.hurt, store.whole = store.authority.host(HURT), store.authority.host(WHOLE)
        store.put(store.hurt, "f", lines(range(1000)))
        (pack,) = packs(store.data)
        middle = pack.stat().st_size - 100
        store.put(store.whole, "f", lines(range(2000)))
    flip(pack, middle)
    for derived in ("index", "rollups"):
        shutil.rmtree(store.data / derived)
    store.stopped = shutil.copytree(store.data, directory / "stopped")
    with store:
        yield store


def perfstore(*words):
    return runner().invoke(main, list(map(str, words)))


@pytest.mark.parametrize(
    "route", ["records", "summary", "summary?percentiles=approximate", "export"]
)
def test_every_route_names_the_records_that_it_lacks(store, route):
    for credential in (store.reader, store.hurt):
        headers = store.request("GET", f"/v1/{route}", credential).headers
        assert headers["Perflog-Left-Out"] == "1000"
        assert f"1,000 records of {HURT}" in json.loads(headers["Perflog-Warnings"])[0]
    headers = store.request("GET", f"/v1/{route}", store.whole).headers
    assert not {"Perflog-Left-Out", "Perflog-Warnings"} & headers.keys()


@pytest.mark.parametrize("route", ["records", "summary", "export", "findings", "explain"])
def test_a_period_after_the_damage_lacks_nothing(store, route):
    def left_out(since):
        # A host's name may be typed with a final dot.
        host = {"host": f"{HURT}."} if route in ("findings", "explain") else {}
        reply = store.request("GET", f"/v1/{route}", store.reader, params={"since": since, **host})
        return reply.status_code, reply.headers.get("Perflog-Left-Out")

    assert left_out(START + timedelta(seconds=999)) == (200, "1000")
    assert left_out(START + timedelta(days=2)) == (200, None)


@pytest.mark.parametrize("is_running", [True, False])
def test_a_command_is_not_spoilt_by_damage_of_another_time_or_host(store, is_running):
    source = store.client_options() if is_running else ("--data", store.stopped)
    for command in ("records", "summary", "export"):
        assert perfstore(command, "--since", "1d", *source).exit_code == 0
    for command in ("findings", "explain"):
        assert perfstore(command, "--host", HURT, *source).exit_code == 0
        assert perfstore(command, "--host", WHOLE, "--since", START, *source).exit_code == 0
        assert perfstore(command, "--host", HURT, "--since", START, *source).exit_code == 1


def test_the_client_warns(store):
    files = {"cert": store.reader.cert, "key": store.reader.key, "ca_dir": store.authority.ca_dir}
    with Client(store.url, **files) as client:
        with pytest.warns(IncompleteWarning, match=HURT):
            assert client.summary(by="")[0]["count"] == 2000
        with warnings.catch_warnings(action="error"):
            assert list(client.rejected(WHOLE)) == []


@pytest.mark.parametrize("is_running", [True, False])
def test_a_command_gives_what_there_is_and_exits_1(store, is_running):
    source = store.client_options() if is_running else ("--data", store.stopped)
    result = perfstore("summary", "--by", "", "--format", "json", *source)
    assert (result.exit_code, json.loads(result.stdout)["count"]) == (1, 2000)
    assert f"1,000 records of {HURT}" in result.stderr


def test_approximate_percentiles_come_in_the_same_rows(store):
    options = "--by", "host", "--format", "json", *store.client_options(store.whole)
    exact, approximate = (
        json.loads(perfstore("summary", *options, *flag).stdout) for flag in ([], ["--approximate"])
    )
    for name in ("p50", "p95", "p99"):
        assert approximate.pop(name) == pytest.approx(exact.pop(name), rel=0.02)
    assert approximate == exact


@pytest.mark.parametrize("command", ["records", "summary", "export"])
def test_an_empty_answer_says_why(store, command):
    result = perfstore(command, "--where", "metric = lodavg", *store.client_options(store.whole))
    assert (result.exit_code, "did you mean loadavg?" in result.stderr) == (0, True)
