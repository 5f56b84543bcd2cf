"""What a job learns from its environment. The C library has the same rules and lists."""

from __future__ import annotations

import os
import re
from pathlib import Path

from perflog.internal.errors import require_errno
from perflog.internal.jobfiles.files import DEFAULT_DIRECTORY, open_job_file

_MAX_JOB_AD = 2**20

ALLOWED_PREFIXES = (
    *("SLURM_", "PBS_", "LSB_", "FLUX_", "SGE_", "CUDA_VISIBLE_DEVICES"),
    *("OMP_", "GOMP_", "KMP_", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("OMPI_", "PMI_", "PMIX_", "I_MPI_", "MPICH_", "MV2_"),
    *("LOADEDMODULES", "MODULEPATH", "LMOD_VERSION"),
)
# SLURM_EXPORT_ENV repeats `sbatch --export=NAME=VALUE`, whatever the name.
SECRET_WORDS = ("TOKEN", "SECRET", "PASS", "KEY", "CRED", "JWT", "AUTH", "COOKIE", "EXPORT")


def find_jobid(jobid: str | int | None) -> str | None:
    """The argument, or else the batch system's id for this job or this task of an array."""
    variable = os.environ.get
    sge_task = variable("SGE_TASK_ID")
    return (
        ("" if jobid is None else str(jobid))
        or variable("PERFLOG_JOBID")
        or variable("SLURM_JOB_ID")  # In Slurm and PBS, each task has an id of its own.
        or variable("PBS_JOBID")
        or _task_id("{}[{}]", variable("LSB_JOBID"), variable("LSB_JOBINDEX"), "0")
        or variable("FLUX_JOB_ID")
        # Any program may set JOB_ID. Grid Engine also sets SGE_TASK_ID, in every job.
        or _task_id("{}.{}", sge_task and variable("JOB_ID"), sge_task, "undefined")
        or variable("LOADL_STEP_ID")
        or _condor_id()
    )


def _task_id(form: str, job: str | None, task: str | None, no_task: str) -> str | None:
    return form.format(job, task) if job and task and task != no_task else job


def _condor_id() -> str | None:
    """`CLUSTER.PROC`. HTCondor has no variable for it, but gives each job a file of attributes."""
    try:
        with open(open_job_file(os.environ.get("_CONDOR_JOB_AD", ""), os.O_RDONLY), "rb") as file:
            ad = file.read(_MAX_JOB_AD)
    except OSError as error:
        require_errno(error)
        return None
    cluster = re.search(rb"(?m)^ClusterId = ([0-9]{1,10})", ad)
    proc = re.search(rb"(?m)^ProcId = ([0-9]{1,10})", ad)
    return f"{cluster[1].decode()}.{proc[1].decode()}" if cluster and proc else None


def find_directory(directory: str | os.PathLike[str] | None) -> Path:
    """Where the files go. Absolute, because the application may change directory."""
    return Path(directory or os.environ.get("PERFLOG_JOBMON_DIR") or DEFAULT_DIRECTORY).absolute()


def captured_variables() -> list[tuple[str, str]]:
    """The variables that may leave the node."""
    return [
        (name, value)
        for name, value in sorted(os.environ.items())
        if name.startswith(ALLOWED_PREFIXES)
        and re.fullmatch(r"[A-Za-z0-9_]+", name)
        and not any(word in name.upper() for word in SECRET_WORDS)
    ]
