import shutil

import psutil
import pytest

from perforator.agent.source import file_to_follow
from tests.support.commands import wait_for, write_arcconf
from tests.support.live import AgentProcess, fetch, statuses


@pytest.fixture
def files(tmp_path):
    """An arc.conf in a place where ARC looks, and A-REX's copy of it."""
    (tmp_path / "etc").mkdir()
    arex = f"[arex]\npidfile = {tmp_path}/arex.pid"
    return [write_arcconf(tmp_path / name, arex) for name in ("etc/arc.conf", "arex.cfg")]


@pytest.mark.parametrize("variable", ["etc/arc.conf", "arex.cfg", None])
def test_arexs_copy_leads_to_its_original(files, tmp_path, monkeypatch, variable):
    original, copy = files
    monkeypatch.setenv("ARC_LOCATION", str(tmp_path))
    monkeypatch.setenv("ARC_CONFIG", str(tmp_path / variable) if variable else "")
    assert file_to_follow(copy) == original


def test_any_other_file_is_followed_as_given(files, tmp_path, monkeypatch):
    monkeypatch.setenv("ARC_CONFIG", str(files[0]))
    own = files[1].rename(tmp_path / "mine.cfg")
    assert file_to_follow(own) == own


def test_a_copy_of_an_unknown_file_is_followed_with_a_warning(files, monkeypatch, caplog):
    original, copy = files
    monkeypatch.setenv("ARC_CONFIG", str(write_arcconf(original, "[arex]")))
    assert file_to_follow(copy) == copy
    assert "only when A-REX restarts" in caplog.text


def test_the_hook_names_the_original(tmp_path):
    copy = write_arcconf(tmp_path / "a.cfg", f"[custom:perflog-origin]\npath={tmp_path}/site.conf")
    assert file_to_follow(copy) == tmp_path / "site.conf"


def test_the_switch_stops_a_helper_with_no_restart(store, tmp_path, monkeypatch):
    arex = f"[arex]\npidfile = {tmp_path}/arex.pid\ncontroldir = {tmp_path}/control\n"
    agent = AgentProcess(store, tmp_path / "ce1", extra=arex)
    original, agent.arcconf = agent.arcconf, shutil.copy(agent.arcconf, tmp_path / "arex.cfg")
    monkeypatch.setenv("ARC_CONFIG", str(original))
    with agent:
        agent.ready()
        original.write_text(original.read_text().replace("reporting = yes", "reporting = no"))
        agent.logged("switched off")
        wait_for(lambda: statuses(fetch(store, "loadavg").json()) == {agent.name: "down"})
        threads = psutil.Process(agent.process.pid).num_threads
        wait_for(lambda: threads() == 1, "every worker to end")
