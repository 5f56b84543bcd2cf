"""A real A-REX and its web service, frozen, stopped and restarted."""

import json
import re

from tests.interop.rigs.arex import PERFLOGDIR, Arex
from tests.support.commands import ROOT, write_arcconf

AREX, SERVICE = "$(cat /run/arched-arex.pid)", "$(cat /run/arched-arex-ws.pid)"

# One sample of the probes that matter here, with less patience for the web service.
_SAMPLE = """
import dataclasses, json, sys
from perflog.internal.config.load import load_config
from perforator.last_sample import probe_timings
from perforator.vitals import ailments
from systemdata.probes import arex, changes, heartbeat, webservice
from systemdata.recording import take_sample
config = load_config()
asking = dataclasses.replace(webservice.PROBE, timeout=float(sys.argv[1]))
take_sample(config, [arex.PROBE, heartbeat.PROBE, asking, changes.PROBE])
print(json.dumps([each.diagnosis for each in ailments(config, probe_timings(config), ())]))
"""


def test_a_frozen_or_stopped_service_is_named_and_a_restart_is_recorded(sandbox):
    def sampled(patience=60):
        return json.loads(sandbox.run(sandbox.python, "-c", _SAMPLE, patience).stdout)

    ce = Arex(sandbox, extra="[custom:perflog]\nenable_perflog_reporting = yes\n")
    ce.start()
    sandbox.run("/usr/share/arc/arc-arex-ws-start")
    sandbox.wait_until("ss -ltn | grep -q :8443", "A-REX's web service")
    assert sampled() == []
    log = sandbox.path("/var/log/arc/ws-interface.log").read_text()
    assert "/arc-perflog-probe" in log and "[ERROR]" not in log.partition("/arc-perflog-probe")[2]

    sandbox.shell(f"kill -STOP {SERVICE}")
    assert sampled(patience=1) == ["service-down"]
    sandbox.shell(f"kill -CONT {SERVICE}; kill -STOP {AREX}")
    assert sampled() == ["arex-down"]
    said = ce.run("perforator", "status", status=2).stdout
    assert said.startswith("CRITICAL: A-REX has not run since") and "suspended" in said

    sandbox.shell(
        f"kill -KILL {AREX}; sed -i 's/wakeupperiod = 20/wakeupperiod = 21/' /etc/arc.conf"
    )
    sandbox.wait_until(f"! test -e /proc/{AREX}", "A-REX to end")
    assert "Its process is gone" in ce.run("perforator", "status", status=2).stdout
    ce.start()
    sandbox.shell(f"kill -KILL {SERVICE}")
    assert sampled() == ["service-down"]
    records = sandbox.path(f"{PERFLOGDIR}/sysinfo.perflog").read_text()
    assert (records.count("kind=restart"), records.count("kind=config")) == (1, 1)
    assert "scope=[arex] wakeupperiod," in records


def test_a_disk_that_is_too_full_for_a_sample_is_still_named(sandbox, tmp_path):
    sandbox.shell("mkdir /run/small; mount -t tmpfs -o size=64k,mode=750 none /run/small")
    sandbox.shell("head -c 64k /dev/zero > /run/small/.filler")
    conf = write_arcconf(tmp_path / "arc.conf", "", perflogdir="/run/small")
    said = sandbox.run(sandbox.python, "-m", "perforator", "status", "--config", conf, status=2)
    assert said.stdout.startswith("CRITICAL: The file system of /run/small is full")


def test_this_arcctl_takes_each_command_that_our_advice_names(sandbox):
    """A command may fail here, where there is no job and no systemd, but not for its words."""
    ce = Arex(sandbox)
    advice = (ROOT / "perflog/internal/diagnoses/table.toml").read_text()
    commands = set(re.findall(r"`(arcctl [^`]*)`", advice))
    assert commands
    for command in sorted(commands):
        if ce.is_arc7 or "cleanup" not in command:
            typed = re.sub(r"\{example}|JOBID", "11e341249869", command)
            words = typed.replace("DATE", "2026-01-01").split()
            result = sandbox.run(*words, status=None, input="no\n")
            assert not re.search("usage:|Traceback", result.stdout + result.stderr), result
