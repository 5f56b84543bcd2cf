"""The last release's packages, at work under systemd, give way to ours."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.arc7.packaged import install, rows, run_job, typed, wait_for_accounting
from tests.booted.steps import AS_READER, URL, assert_stored_once, fire, start_store, wait_for_store
from tests.support.commands import PEERS
from tests.support.releases import LAST, released_tree

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def old_packages(tmp_path_factory):
    """They are built once, by that release's own script, before the guest takes the network."""
    kept = PEERS / f"packages-{LAST}"
    if not kept.exists():
        source = released_tree(LAST, tmp_path_factory.mktemp("release"))
        command = [sys.executable, "packaging/make_packages.py", "debian13"]
        subprocess.run(command, cwd=source, env={**os.environ, "PYTHONPATH": source}, check=True)
        shutil.move(source / "dist/debian13", kept)
    return kept


def test_an_upgrade_loses_and_doubles_nothing(old_packages, guest, ce):
    def log(number):
        typed(guest, "perflog", "log", "app", "numbered", f"{number}s")

    shutil.copytree(old_packages, guest.path("/tmp/old"))
    install(guest, [f"/tmp/old/{package.name}" for package in old_packages.iterdir()])
    assert LAST in typed(guest, "perforator", "--version")
    start_store(guest)
    typed(guest, "perforator", "enable", "--url", URL)
    guest.shell("systemctl restart arc-arex")

    # At the upgrade some records are in the store, some in the spool, and some in live files.
    jobs = [run_job(ce)]
    wait_for_accounting(ce, jobs[0])
    log(1)
    fire(guest, "systemdata", "perforator")
    log(2)
    guest.shell("systemctl stop perfstore; systemctl start perforator perfstore")
    wait_for_store(guest)
    log(3)

    store, arex = (guest.unit(name, "MainPID") for name in ("perfstore", "arc-arex"))
    install(guest)
    assert guest.unit("perfstore", "MainPID") not in ("0", store)
    assert guest.unit("arc-arex", "MainPID") == arex
    wait_for_store(guest)
    jobs.append(run_job(ce))  # A-REX still has the old hook.
    fire(guest, "systemdata", "perforator")

    assert "A-REX needs a restart" in typed(guest, "perforator", "enable")
    guest.shell("systemctl restart arc-arex")
    jobs.append(run_job(ce))
    wait_for_accounting(ce, jobs[-1])
    log(4)
    fire(guest, "systemdata", "perflog-refresh")

    assert_stored_once(guest, AS_READER, ["--local"])
    stored = rows(guest, "perfstore", "records", *AS_READER)
    assert sorted(each["value"] for each in stored if each["metric"] == "numbered") == [1, 2, 3, 4]
    for metric in ("UNDEFINED-ACCEPTED", "jobturnaround"):
        seen = [each["params"]["jobid"] for each in stored if each["metric"] == metric]
        assert sorted(seen) == sorted(jobs)
    guest.shell("systemctl stop perfstore")
    typed(
        guest,
        "runuser",
        "-u",
        "perfstore",
        "--",
        "perfstore",
        "verify",
        "--data",
        "/var/lib/perfstore",
    )
