"""The probes of the web service, of certificates and of changes."""

import os
import shutil
import socket
import stat
import subprocess
from dataclasses import replace

import pytest

from perflog.internal.net import certificates as parsing
from perflog.internal.reading.stream import read
from perfstore.demo.authority import Authority
from systemdata import state
from systemdata.probes import arex, certificates, changes, disk, webservice
from systemdata.recording import take_sample
from systemdata.sampler import Sampler
from tests.support.front import Exchange, Front, answer
from tests.systemdata.sampling import configure, measure, values

DAY = 86400


def ask(tmp_path, port, timeout=60, scheme="https"):
    config = configure(tmp_path, f"[arex/ws]\nwsurl = {scheme}://alias.invalid:{port}/arex\n")
    outcome = measure(config, replace(webservice.PROBE, timeout=timeout))
    return {value.metric: value for value in outcome.values}


def test_any_reply_from_this_hosts_own_port_is_an_answer(tmp_path, authority, monkeypatch):
    monkeypatch.setattr(Exchange, "do_HEAD", Exchange.do_PUT, raising=False)
    with Front(authority.host("ce.example.org")) as front:
        front.otherwise = answer(404)
        assert ask(tmp_path, front.url.rpartition(":")[2])["wsanswered"].value == 1
        assert [request.path for request in front.requests] == ["/arc-perflog-probe"]


@pytest.mark.parametrize("scheme", ["https", "http"])
def test_a_service_that_is_down_or_frozen_gives_no_answer(tmp_path, scheme):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        down = ask(tmp_path, port, scheme=scheme)["wsanswered"]
        assert (down.value, down.params) == (0, {"reason": "Connection refused"})
        listener.listen()  # The kernel takes connections for a process that is frozen.
        assert ask(tmp_path, port, 0.2, scheme)["wsanswered"].value == 0


def test_a_host_without_a_web_service_is_not_asked(tmp_path):
    assert measure(configure(tmp_path, "[arex]\n"), webservice.PROBE).status == "nodata"


def test_certificates_and_crls_are_parsed_only_when_they_change(tmp_path, monkeypatch):
    authority = Authority(tmp_path / "ca")
    own = authority.issue("ce.example.org", valid_days=(-9, -2)).cert
    crl = authority.publish_crl()
    shutil.copy(crl, crl.with_name("0123abcd.r0"))  # Its CA has been withdrawn.
    arc = f"[common]\nx509_host_cert = {own}\nx509_cert_dir = {authority.ca_dir}\n[arex]\n"
    config = configure(tmp_path, arc)
    sampler = Sampler(config, certificates.probes(config))

    def states():
        lifetimes, crls = sampler.sample()
        assert -3 * DAY < values(lifetimes, "certlifetime", "path")[str(own)] <= -2 * DAY
        return {name: count for name, count in values(crls, "crls", "state").items() if count}

    assert states() == {"valid": 1}
    with monkeypatch.context() as patched:
        patched.delattr(parsing, "read_crls")
        patched.delattr(parsing, "read_certificates")
        assert states() == {"valid": 1}
    for days, expected in (((-29, 1), "expiring"), ((-0.2, 1), "valid"), ((-9, -1), "expired")):
        authority.publish_crl(valid_days=days)
        assert states() == {expected: 1}


@pytest.mark.parametrize(
    ("cleaner", "limit"),
    [
        ("", 1),
        ("[arex/cache/cleaner]\ncachesize = 90 80", 0.9),
        ("[arex/cache/cleaner]\ncachesize = 100 100", 1),
        ("[arex/cache/cleaner]\ncachesize = 50 20\ncalculatesize = cachedir", 1),
    ],
)
def test_a_cache_has_the_limit_at_which_it_is_cleaned(tmp_path, cleaner, limit):
    config = configure(tmp_path, f"[arex/cache]\ncachedir = {tmp_path}\n{cleaner}\n")
    (probe,) = (each for each in disk.probes(config) if each.path == str(tmp_path))
    assert values(measure(config, probe), "cachelimit", "role") == {"cache": limit}


def changed(tmp_path, arc):
    """What a sample with this arc.conf records."""
    config = configure(tmp_path, arc)
    (outcome,) = take_sample(config, [changes.PROBE])
    assert outcome.status == "ok", outcome.reason
    path = config.directory / "sysinfo.perflog"
    found = [record.params for record in read(path) if record.metric == "hostchange"]
    path.rename(path.with_name(f"{os.urandom(4).hex()}.old"))
    return [params.get("scope", params["kind"]) for params in found]


def test_edits_of_arc_conf_are_named_once_and_no_value_is_kept(tmp_path):
    first = "[lrms]\nlrms = fork\npassword = hunter2\n[queue:a]\ncomment = x\n"
    assert changed(tmp_path, first) == []
    assert changed(tmp_path, "# A comment\n" + first.replace(" = ", "=")) == []
    second = first.replace("hunter2", "hunter3").replace("comment = x", "hunter4\nHunter5=")
    assert changed(tmp_path, second) == ["[lrms] password", "[queue:a] comment", "others"]
    (tmp_path / "arc.conf.d").mkdir()
    (tmp_path / "arc.conf.d/more.conf").write_text("[infosys]\n[lrms]\nlrms = slurm\n")
    assert changed(tmp_path, second) == ["[infosys]", "[lrms] lrms"]
    assert changed(tmp_path, second) == []
    files = [path for path in (tmp_path / "perfdata").rglob("*") if path.is_file()]
    assert not any(b"unter" in path.read_bytes() for path in files)
    assert stat.S_IMODE((tmp_path / "perfdata/.changes.json").stat().st_mode) == 0o600


def test_a_rewritten_arc_conf_gives_few_names(tmp_path):
    changed(tmp_path, "")
    names = changed(tmp_path, "".join(f"[queue:q{number}]\n" for number in range(500)))
    assert (len(names), names[-1]) == (21, "others")


def test_a_reboot_is_recorded_once(tmp_path, monkeypatch):
    assert changed(tmp_path, "") == []
    (tmp_path / "boot").write_text("another")
    monkeypatch.setattr(state, "_BOOT_ID", tmp_path / "boot")
    assert [changed(tmp_path, "") for _ in range(2)] == [["reboot"], []]


def test_arexs_process_and_its_starts(tmp_path):
    arc = f"[arex]\npidfile = {tmp_path}/arex.pid\nwakeupperiod = 30\n"
    (tmp_path / "arex.cfg").write_text("[arex]\nwakeupperiod = 20\n")
    command = [shutil.copy("/bin/sh", tmp_path / "arched"), "-c", "echo; read x"]

    def seen():
        outcome = measure(configure(tmp_path, arc), arex.PROBE)
        running = values(outcome, "arexprocess", "state")["running"]
        return running, values(outcome, "wakeupperiod")[()], changed(tmp_path, arc)

    for expected in ([], ["restart"]):
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            (tmp_path / "arex.pid").write_text(str(process.pid))
            assert [seen(), seen()] == [(1, 20, expected), (1, 20, [])]
        assert seen() == (0, 30, [])
