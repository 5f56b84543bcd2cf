"""`perforator agent` as a process: its schedule, its configuration and its end."""

import signal
import socket
import time

import psutil
import pytest

from perflog.internal.config.load import read_config
from perforator.agent.service import Agent
from tests.support.commands import run, wait_for, write_arcconf
from tests.support.live import AgentProcess, fetch, statuses


def edit(agent, old, new):
    text = agent.arcconf.read_text()
    assert old in text
    staged = agent.arcconf.with_suffix(".new")
    staged.write_text(text.replace(old, new))
    staged.replace(agent.arcconf)


def switch(agent, to):
    edit(agent, f"reporting = {'no' if to == 'yes' else 'yes'}", f"reporting = {to}")


def test_it_samples_and_publishes_on_its_schedule_and_listens_on_nothing(store, tmp_path):
    schedule = ("--sample-every", "1s", "--publish-every", "1s")
    with AgentProcess(store, tmp_path / "ce1", "ce1.example.org", *schedule) as agent:
        agent.ready().write("step", 1)
        wait_for(lambda: len(store.query("records", where="metric = memtotal")) >= 2)
        wait_for(lambda: store.query("records", where="metric = step"))
        own = {each.status for each in psutil.net_connections() if each.pid == agent.process.pid}
        assert own and "LISTEN" not in own
        assert agent.stop() == 0
    assert "failed" not in agent.log


def test_the_workers_start_again_only_when_the_configuration_changes(tmp_path, caplog):
    caplog.set_level("INFO")
    agent = Agent(300, 900)
    starts = []
    for extra in ("", "", "# A comment.", "[lrms]\nslurm_bin_path = /opt/slurm"):
        path = write_arcconf(tmp_path / "arc.conf", extra, perflogdir=tmp_path / "perfdata")
        agent.configure(read_config(path))
        starts.append(caplog.text.count("running as"))
    agent.stop()
    assert starts == [1, 1, 1, 2]


def test_switched_off_it_stays_alive_does_nothing_and_follows_the_switch(store, tmp_path):
    with AgentProcess(store, tmp_path / "ce1", enable_perflog_reporting="no") as agent:
        agent.logged("switched off")
        assert not agent.perfdata.exists() and fetch(store, "loadavg").json()["nodes"] == {}
        switch(agent, "yes")
        agent.ready()
        assert statuses(fetch(store, "loadavg", wait=60).json()) == {agent.name: "ok"}
        switch(agent, "no")
        agent.logged("switched off", times=2)
        wait_for(lambda: statuses(fetch(store, "loadavg").json()) == {agent.name: "down"})
        assert agent.stop(signal.SIGINT) == 0


def test_a_bad_option_neither_ends_it_nor_keeps_it_from_being_switched_off(store, tmp_path):
    with AgentProcess(store, tmp_path / "ce1", perflog_max_size="lots") as agent:
        agent.logged("perflog_max_size = lots")
        edit(agent, "lots", "2G")
        agent.ready()
        edit(agent, "2G", "heaps")
        agent.logged("perflog_max_size = heaps")
        assert fetch(store, "loadavg", wait=60).ok
        switch(agent, "no")
        agent.logged("switched off")


def test_it_waits_for_a_store_that_is_down_and_sends_what_it_owes(store, tmp_path):
    agent = AgentProcess(store, tmp_path / "ce1")
    agent.write("step", 1)
    store.stop()
    with agent:
        agent.logged("publishing failed: cannot reach")
        store.start()
        wait_for(lambda: store.query("records", where="metric = step"))
        agent.logged("connected to")
        agent.process.send_signal(signal.SIGHUP)
        agent.logged("connected to", times=2)
    assert agent.log.count("publishing failed: cannot reach") == 1


def test_without_a_store_or_a_certificate_it_still_samples_and_rotates(store, tmp_path):
    for number, settings in enumerate([{"perflog_url": None}, {"perflog_cert": "/nonexistent"}]):
        directory = tmp_path / str(number)
        with AgentProcess(store, directory, "ce", "--publish-every", "1s", **settings) as agent:
            wait_for(lambda: list(agent.perfdata.glob("spool/sysinfo-*")), "a rotation")
            assert ("/nonexistent" in agent.log) == ("perflog_cert" in settings)


def test_a_revoked_node_is_dropped(store, tmp_path):
    credential = store.authority.host("ce1.example.org")
    settings = {"perflog_cert": credential.cert, "perflog_key": credential.key}
    with AgentProcess(store, tmp_path / "ce1", **settings) as agent:
        agent.ready()
        store.authority.publish_crl(credential)
        # A pull ends the poll that the node already had open.
        wait_for(lambda: fetch(store, "loadavg", wait=0.2).status_code == 503)
        agent.logged("revoked")
        assert fetch(store, "memtotal", wait=0.2).status_code == 503


def test_it_stops_at_once_though_the_store_is_silent_and_squeue_hangs(store, tmp_path):
    squeue = tmp_path / "bin" / "squeue"
    squeue.parent.mkdir()
    squeue.write_text("#!/bin/sh\nexec sleep 600\n")
    squeue.chmod(0o755)
    extra = f"[lrms]\nlrms = slurm\nslurm_bin_path = {squeue.parent}\n"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        agent = AgentProcess(store, tmp_path / "ce1", extra=extra, perflog_url=url)
        agent.write("step", 1)
        with agent:
            process = psutil.Process(agent.process.pid)
            (child,) = wait_for(lambda: [c for c in process.children() if c.name() == "sleep"])
            started = time.monotonic()
            assert agent.stop() == 0
            # Any of the waits that it must cut short is 10 s or more. The benchmark times the stop.
            assert time.monotonic() - started < 5
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--config", "/nonexistent/arc.conf"], "cannot read /nonexistent/arc.conf"),
        (["--sample-every", "often"], "--sample-every: 'often' is not a duration"),
        (["--publish-every", "10ms"], "--publish-every: must be at least 1s"),
    ],
)
def test_a_bad_command_line_is_an_error(options, cause):
    assert cause in run("perforator", "agent", *options, status=2, timeout=60).stderr
