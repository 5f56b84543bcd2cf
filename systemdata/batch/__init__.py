"""Counting a batch system's unfinished jobs, under Slurm's names for their states."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from systemdata.batch import condor, fork, loadleveler, lsf, pbs, sge, slurm
from systemdata.probe import Context

#: By the first word of arc.conf's `lrms`, in lower case.
BATCH_SYSTEMS: dict[str, Callable[[Context], Counter[str]]] = {
    "condor": condor.count_jobs,
    "fork": fork.count_jobs,
    "ll": loadleveler.count_jobs,
    "lsf": lsf.count_jobs,
    "pbs": pbs.count_jobs,
    "pbspro": pbs.count_jobs,
    "sge": sge.count_jobs,
    "slurm": slurm.count_jobs,
    "slurmpy": slurm.count_jobs,
}
