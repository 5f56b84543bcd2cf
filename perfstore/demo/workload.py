"""Real work, shaped like a compute element's, timed through the subsystem loggers."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from perflog import arex, backends, data, infosys

_JOBS = 12


def run(control: Path, session: Path) -> None:
    for name in ("accepting", "processing", "finished"):
        (control / name).mkdir(parents=True)
    session.mkdir()
    source = session / "input"
    source.write_bytes(os.urandom(4 * 2**20))
    for number in range(_JOBS):
        jobid = f"demo{number:02}"
        status = control / "processing" / f"job.{jobid}.status"
        with arex.state_change(jobid, "ACCEPTED", "PREPARING"):
            status.write_text("PREPARING\n")
        _stage(jobid, source, session / f"{jobid}.input")
        script = session / f"{jobid}.sh"
        with backends.job_creation("fork", jobid):
            script.write_text(f"cksum {jobid}.input\n")
        with backends.job_submission("fork", jobid):
            subprocess.run(["sh", script], cwd=session, check=True, stdout=subprocess.DEVNULL)
        with arex.state_change(jobid, "SUBMIT", "INLRMS"):
            status.write_text("INLRMS\n")
        with arex.scan_jobs():
            statuses = list(control.glob("*/*.status"))
        with infosys.controldir_read("all", "controldir"):
            for path in statuses:
                path.read_text()


def _stage(dtr: str, source: Path, target: Path) -> None:
    size, start = source.stat().st_size, time.perf_counter()
    data.dtr_size(dtr, size)
    with data.transfer(dtr):
        shutil.copyfile(source, target)
    data.dtr_throughput(dtr, size / (time.perf_counter() - start))


if __name__ == "__main__":
    run(*map(Path, sys.argv[1:]))
