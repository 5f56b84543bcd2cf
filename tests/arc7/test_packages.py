"""From installing the packages to purging them, beside a running ARC 7 with Slurm."""

import pytest

from tests.arc7.packaged import (
    CRON_FILE,
    NAMES,
    assert_information_system_runs,
    install,
    needs_packages,
    rows,
    run_cron_jobs,
    run_job,
    typed,
    wait_for_accounting,
)
from tests.interop.rigs.arex import PERFLOGDIR, Arex
from tests.interop.rigs.sandbox import HOST
from tests.interop.rigs.slurm import start_slurm

pytestmark = [pytest.mark.timeout(1800), needs_packages]


def settings(sandbox):
    return sandbox.shell("find /etc/ -type f -exec sha256sum {} + | sort")


def test_install_enable_ask_and_purge(sandbox):
    start_slurm(sandbox)
    ce = Arex(sandbox, "slurm")
    ce.start()
    ce.accept_jobs()
    install(sandbox)
    assert not sandbox.path(PERFLOGDIR).exists()

    # A rehearsal changes nothing, and `disable` undoes every change.
    before = settings(sandbox)
    assert f"create {CRON_FILE}" in typed(sandbox, "perforator", "enable", "--dry-run")
    assert settings(sandbox) == before
    typed(sandbox, "perforator", "enable")
    typed(sandbox, "perforator", "disable")
    assert settings(sandbox) == before

    arex_pid = sandbox.path("/run/arched-arex.pid").read_text()
    said = typed(sandbox, "perforator", "enable")
    print(said)
    assert "Nothing leaves this host" in said and "A-REX needs a restart" in said
    assert said.endswith("run: perfstore findings --local\n")
    assert sandbox.path("/run/arched-arex.pid").read_text() == arex_pid
    typed(sandbox, "arcctl", "config", "verify")

    ce.stop()
    ce.start()
    enabled = settings(sandbox)
    said = typed(sandbox, "perforator", "enable")
    print(said)
    assert said.startswith("Nothing to change.") and "A-REX needs no restart." in said
    assert "no timings" not in said and settings(sandbox) == enabled

    jobid = run_job(ce)
    wait_for_accounting(ce, jobid)
    run_cron_jobs(sandbox)
    records = rows(sandbox, "perflog", "show")
    hooked = {"jobsubmissiontiming", "lrmscalltiming", "infosysphase", "jobturnaround"}
    assert hooked | {"UNDEFINED-ACCEPTED", "loadavg"} <= {record["metric"] for record in records}

    story = typed(sandbox, "perfstore", "job", jobid, "--local")
    print(story)
    assert all(stage in story for stage in ("accepted", "stagein", "submit", "stageout"))
    # A few minutes of records are too few for a verdict, and must not give an all-clear.
    found = sandbox.run("perfstore", "findings", "--local", cwd="/")
    print(found.stdout, found.stderr)
    assert HOST in found.stdout + found.stderr
    assert "could not tell" in (found.stdout + found.stderr).lower()

    # A job that is in the batch system during the purge ends well, and so do later ones.
    (running,) = ce.submit(["until test -e /run/go-on; do sleep 1; done; echo worked"])
    ce.wait_for_state("INLRMS", running)
    typed(sandbox, "dpkg", "--remove", *NAMES)
    run_cron_jobs(sandbox)
    typed(sandbox, "dpkg", "--purge", *NAMES)
    assert typed(sandbox, "find", "/usr", "-name", "*perflog*", "-o", "-name", "perfstore*") == ""
    assert not sandbox.path(CRON_FILE).exists()
    sandbox.write("/run/go-on", "")
    run_job(ce)
    ce.wait_for_state("FINISHED", running)
    assert ce.output(running) == "worked\n"
    assert_information_system_runs(ce)

    ce.stop()
    ce.start()
    run_job(ce)
    assert "perflog-origin" not in sandbox.path("/run/arched-arex.cfg").read_text()
    assert list(sandbox.path(f"{PERFLOGDIR}/spool").glob("arex-*"))
