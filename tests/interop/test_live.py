"""Live data with the real Prometheus, curl, OpenSearch and A-REX."""

import json
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import requests

from tests.interop.rigs.arex import Arex
from tests.support.commands import wait_for
from tests.support.live import AgentProcess, Watcher, fetch, statuses
from tests.support.opensearch import OpenSearchProcess
from tests.support.store import StoreProcess
from tests.system.test_watch import survives_every_interruption


@pytest.fixture(scope="module")
def opensearch():
    with OpenSearchProcess() as process:
        yield process


def test_promtool_accepts_every_metric_and_any_text(store, tmp_path):
    odd = store.authority.host("odd.example.org")
    params = {"camelCase": "a", "le": "1", "__name__": "up", "x y": '"\\\n\ud800', "host": "ce1"}
    reading = {"status": "ok", "unit": "count", "instances": [{"params": params, "value": 1}] * 2}

    def whole_page():
        store.request("GET", "/v1/demand", odd)
        store.request("POST", "/v1/push", odd, json={"opsys": reading})
        page = store.request("GET", "/metrics?wait=1", store.reader).text
        wanted = ("perflog_cpuusage_ratio{", "perflog_diskfree_bytes{", 'opsys{host="odd.')
        return all(text in page for text in wanted) and page

    with AgentProcess(store, tmp_path / "ce1") as agent:
        agent.ready()
        page = wait_for(whole_page)
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=page.encode(), capture_output=True
    )
    assert (check.returncode, check.stdout + check.stderr) == (0, b"")


def test_prometheus_scrapes_the_store(store, tmp_path):
    credentials = {
        "ca_file": str(store.authority.credential.cert),
        "cert_file": str(store.reader.cert),
        "key_file": str(store.reader.key),
    }
    job = {
        "job_name": "perflog",
        "scheme": "https",
        "scrape_interval": "2s",
        "params": {"metric": ["loadavg", "memtotal"]},
        "tls_config": credentials,
        "static_configs": [{"targets": [f"127.0.0.1:{store.port}"]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]

    with ExitStack() as stack:
        agent = stack.enter_context(AgentProcess(store, tmp_path / "ce1")).ready()
        log = stack.enter_context((tmp_path / "prometheus.log").open("wb"))
        prometheus = subprocess.Popen(
            [*command, f"--web.listen-address={address}"], cwd=tmp_path, stderr=log
        )
        stack.enter_context(prometheus)
        stack.callback(prometheus.kill)
        session = stack.enter_context(requests.Session())
        session.trust_env = False
        wait_for(lambda: "ready to receive" in Path(log.name).read_text(), "Prometheus")

        def query(expression):
            reply = session.get(f"http://{address}/api/v1/query", params={"query": expression})
            return [float(series["value"][1]) for series in reply.json()["data"]["result"]]

        total = wait_for(lambda: query(f'perflog_memtotal_bytes{{host="{agent.name}"}}'))
        assert total == [psutil.virtual_memory().total]
        wait_for(lambda: query("count(perflog_loadavg)") == [3])
        wait_for(lambda: query("perfstore_subscriptions") == [2], "scrapes to subscribe")
        agent.stop()
        wait_for(lambda: query("perflog_agent_up") == [0] and query("up") == [1])


def test_curl_can_watch(store, tmp_path):
    command = ["curl", "-sSN", "--noproxy", "*", "--capath", store.authority.ca_dir]
    command += ["--cert", store.reader.cert, "--key", store.reader.key]
    command += ["-G", "--data-urlencode", "where=value > 1s", f"{store.url}/v1/watch"]
    with (
        AgentProcess(store, tmp_path / "ce1") as agent,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as curl,
    ):
        try:
            assert "event: caught-up\n" in curl.stdout
            agent.ready().write("step", 77)
            assert any('"value": 77' in line for line in curl.stdout)
        finally:
            curl.kill()


def test_a_watch_on_opensearch_survives_every_interruption(tmp_path, authority, opensearch):
    with StoreProcess(tmp_path / "store", authority, "--opensearch", opensearch.url) as store:
        survives_every_interruption(store, tmp_path / "ce1")


def test_with_two_store_processes_records_are_shared_and_demand_is_not(
    tmp_path, authority, opensearch
):
    def store_on(name):
        options = ("--opensearch", opensearch.url)
        return StoreProcess(tmp_path / name, authority, *options, data=tmp_path / "data")

    with (
        store_on("one") as one,
        store_on("two") as two,
        AgentProcess(one, tmp_path / "ce") as agent,
    ):
        agent.ready()
        assert fetch(two, "loadavg").json()["nodes"] == {}
        with Watcher(two, where="metric = step") as far, Watcher(one, where="value = 2") as near:
            agent.write("step", 1)
            agent.write("step", 2)
            near.sees(2)
            far.sees(2)
        assert far.values == [1, 2]


@pytest.mark.parametrize("switch", ["yes", "no"])
def test_arex_runs_the_agent_as_a_helper(sandbox, store, switch):
    credential = store.authority.host("ce1.example.org")
    printed = sandbox.run(Path(sys.executable).with_name("perforator"), "setup", "helper").stdout
    (line,) = re.findall(r"^helper = \. /\S+/perforator agent --config %F$", printed, re.M)
    block = (
        f"[custom:perflog]\nenable_perflog_reporting = {switch}\nperflog_url = {store.url}\n"
        f"perflog_cert = {credential.cert}\nperflog_key = {credential.key}\n"
        f"perflog_cert_dir = {store.authority.ca_dir}\n"
    )
    ce = Arex(sandbox, arex=line, extra=block)
    ce.switch_on_writers()
    ce.start()
    log = sandbox.path("/var/log/arc/job.helper.errors")
    greeting = "connected to" if switch == "yes" else "switched off"
    wait_for(lambda: log.exists() and greeting in log.read_text(), "the helper", seconds=120)

    def agents():
        listing = sandbox.shell("ps -ewwo pid=,ppid=,args=").splitlines()
        parents = dict(row.split()[:2] for row in listing if "perforator agent" in row)
        # A probe's program looks like the agent between its fork and its exec.
        return [pid for pid, parent in parents.items() if parent not in parents]

    (pid,) = agents()
    if switch == "yes":
        with Watcher(store, where="system = arex") as watcher:
            watcher.until(lambda: watcher.records, "A-REX's own timings")
        assert watcher.records[0].metric.startswith("SCAN-")
        answer = fetch(store, "controldirfiles", wait=60).json()
        assert statuses(answer) == {"ce1.example.org": "ok"} and answer["sum"] > 0
    else:
        time.sleep(25)  # A-REX comes round to each of its two helpers every 20 s.
        assert not sandbox.path("/var/log/arc/perfdata").exists()
    assert agents() == [pid] and log.read_text().count(greeting) == 1

    ce.stop()
    wait_for(lambda: not agents(), "the helper to end with A-REX")
    assert "Traceback" not in log.read_text()
