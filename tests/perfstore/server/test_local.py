"""`perfstore local`: the token, new records, and what is left when it ends."""

import json
import os
import re
import signal
import subprocess
import tempfile
from contextlib import ExitStack

import pytest
import requests

from tests.perfstore.test_local import HOST, lines, write_site
from tests.support.commands import argv, wait_for
from tests.support.serving import line


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("local")).parent


@pytest.fixture(scope="module")
def server(site):
    (site / "perf/data.perflog").write_bytes(lines(1))
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("w+"))
        server = subprocess.Popen(
            argv("perfstore", "local", "--config", site / "arc.conf"),
            env={**os.environ, "TMPDIR": str(site / "tmp")},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )
        stack.enter_context(server)
        stack.callback(server.kill)
        said = re.search(r"(http://127\.0\.0\.1:\d+)/\?token=(\S+)", server.stdout.readline())
        server.url, server.token = said.groups()
        yield server


@pytest.fixture
def browser():
    with requests.Session() as session:
        session.trust_env = False
        yield session


@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", "?token=%C3%A9"])
@pytest.mark.parametrize("path", ["/", "/v1/records", "/v1/watch", "/metrics", "/absent"])
def test_nothing_is_served_without_the_token(server, browser, path, query):
    reply = browser.get(server.url + path + query)
    assert (reply.status_code, browser.cookies.keys()) == (403, [])
    assert "token" in reply.json()["error"]


def test_the_token_opens_every_page_but_no_upload_and_no_other_name(server, browser):
    page = browser.get(f"{server.url}/?token={server.token}")
    assert "perflog_keep_days" in page.text
    assert server.token not in page.text
    assert browser.get(f"{server.url}/host?name={HOST}").status_code == 200
    assert browser.put(f"{server.url}/v1/perflogs/f", data=line()).status_code == 403
    rebound = browser.get(f"{server.url}/?token={server.token}", headers={"Host": "a.example"})
    assert rebound.status_code == 403


def test_new_records_show(site, server, browser):
    with (site / "perf/data.perflog").open("ab") as file:
        file.write(lines(2))
    url = f"{server.url}/v1/summary?token={server.token}"
    wait_for(lambda: browser.get(url).json()["count"] == 2)


def test_commands_work_while_it_is_open(site, server):
    command = argv(
        "perfstore", "records", "--local", "--format=json", "--config", site / "arc.conf"
    )
    assert json.loads(subprocess.check_output(command).splitlines()[0])["value"] == 1


def test_a_closed_terminal_ends_it_and_only_the_cache_is_left(site, server):
    server.send_signal(signal.SIGHUP)
    assert server.wait(60) == 0
    assert os.listdir(site / "tmp") == []
    assert sorted(os.listdir(site / "perf")) == ["cache", "data.perflog", "spool"]
