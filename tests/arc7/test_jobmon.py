"""Job monitoring under real HTCondor, which gives each job a private /dev/shm."""

import re

import perflog
from tests.arc7.condor import USER, start_condor
from tests.support.commands import ROOT


def test_the_manuals_set_up_records_each_job_of_a_cluster(sandbox, tmp_path):
    manual = (ROOT / "docs/reference/job-monitoring.md").read_text()
    section = manual.partition("### When jobs have a private /dev/shm")[2].partition("\n## ")[0]
    fstab, option, condor = re.findall(r"(?m)\| `([^`]+)` \|$", section)
    sandbox.write("/etc/fstab", f"{fstab}\n")
    sandbox.shell("mount /run/jobmon; mkdir -m 1777 /dev/shm/jobmon")
    sandbox.write("/etc/arc.conf", f"[custom:perflog]\nperflog_jobmon_mode = toml\n{option}\n")
    start_condor(sandbox, condor)

    # The checkout may be under a directory that the job's user cannot enter.
    sandbox.shell("mkdir -m 755 /opt/source; cp -r perflog /opt/source; chmod -R a+rX /opt/source")
    progress = f"PYTHONPATH=/opt/source {sandbox.python} -m perflog job progress step $1"
    script = f"#!/bin/sh -e\n{progress}\n{progress} --directory /dev/shm/jobmon\n"
    sandbox.write("/opt/job", script, 0o755)
    job = "executable = /opt/job\narguments = 1$(ProcId)\nqueue 2\n"
    user = ["runuser", "-u", USER.partition(":")[0], "--"]
    sandbox.run(*user, "condor_submit", "-", input=job, cwd="/tmp")
    sandbox.wait_until("test $(condor_history -af ExitCode | wc -l) = 2", "two jobs", seconds=200)
    assert sandbox.shell("condor_history -af ExitCode; ls /dev/shm/jobmon") == "0\n0\n"

    sandbox.run(sandbox.python, "-m", "systemdata", env={"PERFLOG_DIR": tmp_path / "perf"})
    records = perflog.read(tmp_path / "perf/jobmon.perflog")
    steps = {r.params["jobid"]: r.value for r in records if r.metric == "jobprogress"}
    assert steps == {"1.0": 10, "1.1": 11}
