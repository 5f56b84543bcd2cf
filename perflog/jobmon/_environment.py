"""What a job learns from its environment. `c/jobmon.c` has the same lists."""

from __future__ import annotations

import os
import re
from pathlib import Path

from perflog.internal.jobfiles.files import DEFAULT_DIRECTORY

JOBID_VARIABLES = ("PERFLOG_JOBID", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID")

ALLOWED_PREFIXES = (
    *("SLURM_", "PBS_", "LSB_", "FLUX_", "SGE_", "CUDA_VISIBLE_DEVICES"),
    *("OMP_", "GOMP_", "KMP_", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("OMPI_", "PMI_", "PMIX_", "I_MPI_", "MPICH_", "MV2_"),
    *("LOADEDMODULES", "MODULEPATH", "LMOD_VERSION"),
)
# SLURM_EXPORT_ENV repeats `sbatch --export=NAME=VALUE`, whatever the name.
SECRET_WORDS = ("TOKEN", "SECRET", "PASS", "KEY", "CRED", "JWT", "AUTH", "COOKIE", "EXPORT")


def find_jobid(jobid: str | int | None) -> str | None:
    """The argument, or else the batch system's id for this job."""
    given = ("" if jobid is None else str(jobid), *map(os.environ.get, JOBID_VARIABLES))
    return next(filter(None, given), None)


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
