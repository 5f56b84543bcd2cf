"""Real Slurm jobs report from a worker node that has a site CA's certificate and no ARC."""

import sys
from pathlib import Path

import pytest

from tests.interop.rigs.sandbox import Sandbox
from tests.interop.rigs.slurm import start_slurm
from tests.support.commands import ROOT, argv
from tests.support.store import StoreProcess

BIN = Path(sys.executable).parent

RETYPING_JOB = f"""#!/bin/sh -e
{BIN}/perflog job config solver tolerance 1
{BIN}/perflog job progress timestep 10
touch /run/halfway
until [ -e /run/go-on ]; do sleep 0.1; done
{BIN}/python -c '
import perflog
with perflog.jobmon.open() as job:
    job.config("solver", "tolerance", "auto")
    job.add("timestep", 5)'
"""


@pytest.mark.parametrize("mode", ["toml", "blob"])
def test_progress_is_at_the_store_under_the_job_id(tmp_path, authority, mode):
    with Sandbox() as node, StoreProcess(tmp_path / "store", authority) as store:
        conf = store.compute_element(tmp_path / "node", "wn1.example.org", perflog_jobmon_mode=mode)
        node.write("/etc/arc.conf", conf.read_text())
        epilog = (ROOT / "etc/slurm-epilog").read_text()
        node.write("/etc/slurm/epilog", epilog.replace("/opt/arc-perflog/bin", str(BIN)), 0o755)
        node.write("/run/retyping", RETYPING_JOB, 0o755)
        node.shell(f"""
            mkdir -m 1777 /dev/shm/jobmon
            {BIN}/perflog job c-source /run/jobmon
            cc -I/run/jobmon examples/heat.c /run/jobmon/jobmon.c -pthread -o /run/heat
        """)
        start_slurm(node, extra="Epilog=/etc/slurm/epilog")

        sbatch = "sbatch --parsable -o /dev/null -D /"
        heat = node.shell(f"runuser -u nobody -- {sbatch} --wrap /run/heat", cwd="/").strip()
        retyping = node.shell(f"{sbatch} /run/retyping").strip()
        node.wait_until("test -e /run/halfway", "the job's first half")
        node.run(*argv("systemdata"))
        node.write("/run/go-on", "")
        node.wait_until('test -z "$(squeue -h)$(ls /dev/shm/jobmon)"', "both epilogs")
        node.run(*argv("perforator"))

        def said(jobid, metric, *names):
            records = store.query("records", where=f"jobid = {jobid} and metric = {metric}")
            return [tuple(record["params"][name] for name in names) for record in records]

        assert said(retyping, "jobprogress", "text") == [("10",), ("15",)]
        assert said(retyping, "jobconfig", "type", "text") == [("int", "1"), ("string", "auto")]
        assert said(heat, "jobprogress", "uid", "text")[-1] == ("65534", "20000")
        assert ("SLURM_JOB_ID", heat) in said(heat, "jobenv", "key", "text")
        assert said(heat, "jobfinished", "uid") == [("65534",)]
