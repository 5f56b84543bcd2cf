"""Slurm."""

from __future__ import annotations

import os
from collections import Counter

from systemdata.listing import count_rows, locate
from systemdata.probe import Context
from systemdata.programs import output_of

LRMS = ("slurm", "slurmpy")

# A state is one word in capitals, and so is the heading of many a banner.
_ROW = r"(?!(?:ALERT|ATTENTION|DOWNTIME|IMPORTANT|MAINTENANCE|NOTE|NOTICE|WARNING)$)([A-Z][A-Z_]+)"
# With several clusters, squeue names each one even where it is told to print no header.
_OTHER = r"CLUSTER: "


def count_jobs(context: Context) -> Counter[str]:
    # Without -r, a pending array is one line.
    command = [locate(context, "squeue", "slurm_bin_path"), "-a", "-h", "-r", "-o", "%T"]
    # Variables such as SQUEUE_USERS would hide jobs.
    environ = {name: text for name, text in os.environ.items() if not name.startswith("SQUEUE_")}
    return count_rows(output_of(context, command, environ), _ROW, _OTHER)
