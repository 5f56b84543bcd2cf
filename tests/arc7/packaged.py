"""What an administrator types on a compute element that has our Debian 13 packages."""

import json
import re

import pytest

from tests.arc7.root import RELEASE
from tests.interop.rigs.arex import CONTROLDIR
from tests.packages.conftest import built

CRON_FILE = "/etc/cron.d/arc-perflog"
NAMES = ("arc-perflog", "arc-perflog-store")

needs_packages = pytest.mark.skipif(RELEASE != "trixie", reason="our packages are for Debian 13")


def typed(sandbox, *command, **options):
    """The output of a command that is run outside the checkout."""
    return sandbox.run(*command, cwd="/", **options).stdout


def rows(sandbox, *command):
    return [json.loads(line) for line in typed(sandbox, *command, "--format", "json").splitlines()]


def install(sandbox, packages=None):
    packages = packages or built("debian13")
    typed(sandbox, "apt-get", "install", "-y", "--no-install-recommends", *packages)


def run_cron_jobs(sandbox):
    """Run each job of our cron file as cron would. Anything printed would be mailed."""
    jobs = re.findall(r"^\d\S* \* \* \* \* (\S+) (.*)", sandbox.path(CRON_FILE).read_text(), re.M)
    assert len(jobs) in (2, 3)  # Release 0.2.0 does not refresh the local store.
    for user, command in jobs:
        as_user = ["setpriv", "--reuid", user, "env", "-i", "PATH=/usr/bin:/bin"]
        result = sandbox.run(*as_user, "sh", "-c", command, status=None, cwd="/")
        assert result.stdout + result.stderr == ""


def run_job(ce):
    """Run one job to a good end, and return its id."""
    (jobid,) = ce.submit(["echo worked"])
    ce.wait_for_state("FINISHED", jobid)
    assert (ce.output(jobid), ce.control_file(jobid, "failed")) == ("worked\n", None)
    return jobid


def wait_for_accounting(ce, jobid):
    """A-REX completes a job's row a moment after the job's end."""
    has_ended = f"{ce.accounting} job events {jobid} 2>/dev/null | grep -q FINISHED"
    ce.sandbox.wait_until(has_ended, "the job's accounting record")


def assert_information_system_runs(ce):
    ce.sandbox.path(f"{CONTROLDIR}/info.xml").unlink(missing_ok=True)
    ce.sandbox.wait_until(f"grep -qs ComputingShare {CONTROLDIR}/info.xml", "a new info.xml", 300)
