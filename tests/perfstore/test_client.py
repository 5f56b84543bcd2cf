"""`perfstore.client.Client`, against a real store."""

import csv
import os
import shutil
import socket
from datetime import timedelta

import pytest

from perflog.internal.records.record import Record
from perfstore.client import Client, PerflogError, TryLaterError, UsageError
from tests.support.serving import store  # noqa: F401
from tests.support.uploads import START, lines


@pytest.fixture
def credentials(store, authority):  # noqa: F811
    content = lines(range(120), params="note=a%0Ab%E2%80%A8c") + b"nonsense\n"
    store.put(authority.host("ce1.example.org"), "a.perflog", content)
    return {"cert": store.reader.cert, "key": store.reader.key, "ca_dir": authority.ca_dir}


@pytest.fixture
def url(store):  # noqa: F811
    return store.url


@pytest.fixture
def client(url, credentials):
    with Client(url + "/", **credentials) as opened:
        yield opened


def test_records_come_back_as_they_were_written(client):
    found = client.records("value > 3", since=START, until="2026-03-01T00:00:05Z")
    names = ("ce1.example.org", "ARC 6.17.0", "backends", None, None, "step")
    time = START + timedelta(seconds=4)
    assert list(found) == [Record(time, *names, {"note": "a\nb\u2028c"}, 4.0, "count")]


def test_summary_hosts_rejected_and_whoami(client):
    rows = client.summary(by=["host"], step=timedelta(minutes=1))
    assert [(row["count"], row["sum"]) for row in rows] == [(60, 1770), (60, 5370)]
    assert client.summary(by="host", step="1m") == rows
    assert [host["records"] for host in client.hosts()] == [120]
    assert [row["text"] for row in client.rejected("ce1.example.org")] == ["nonsense"]
    assert client.whoami()["subject"].endswith("Test Reader")


def test_export_writes_through_a_link_with_the_usual_mode(client, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "out.csv")
    (tmp_path / "usual").touch()
    client.export(tmp_path / "link", "value < 3", format="csv")
    with (tmp_path / "out.csv").open() as file:
        assert [row["value"] for row in csv.DictReader(file)] == ["0", "1", "2"]
    assert os.stat(tmp_path / "out.csv").st_mode == os.stat(tmp_path / "usual").st_mode


def test_the_defaults_are_the_environment_and_globus(url, credentials, tmp_path, monkeypatch):
    (tmp_path / ".globus").mkdir()
    shutil.copy(credentials["cert"], tmp_path / ".globus/usercert.pem")
    shutil.copy(credentials["key"], tmp_path / ".globus/userkey.pem")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PERFSTORE_URL", url)
    with Client(ca_dir=credentials["ca_dir"]) as client:
        assert len(client.hosts()) == 1


def test_each_kind_of_failure_has_its_own_class(client, url, credentials, authority):
    with pytest.raises(UsageError, match="where: "):
        client.summary("value >")
    stranger = authority.person("Stranger")
    refused = Client(url, cert=stranger.cert, key=stranger.key, ca_dir=authority.ca_dir)
    with refused, pytest.raises(PerflogError, match=r"readers file: .*Stranger") as raised:
        refused.hosts()
    assert raised.type is PerflogError
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        down = Client(f"https://127.0.0.1:{unheard.getsockname()[1]}", **credentials)
        with down, pytest.raises(TryLaterError, match="cannot reach"):
            down.hosts()


@pytest.mark.parametrize(
    "address", [None, "http://127.0.0.1", "localhost:1", "https://", "https://localhost:x"]
)
def test_a_bad_address_is_refused_before_anything_is_read(address):
    with pytest.raises(UsageError, match=r"PERFSTORE_URL|https://HOST"):
        Client(address)


@pytest.mark.parametrize(
    "address",
    ["https://me:hunter2@localhost", "me:hunter2@localhost", "https://localhost?t=hunter2"],
)
def test_a_secret_in_the_address_is_not_repeated(address):
    with pytest.raises(UsageError, match="https://HOST") as raised:
        Client(address)
    assert "hunter2" not in str(raised.value)


def test_a_user_with_no_home_is_told_which_certificate_is_missing(monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr("os.getuid", lambda: 2**31 - 7)
    with pytest.raises(PerflogError, match=r"\.globus/usercert\.pem"):
        Client("https://127.0.0.1:1")
