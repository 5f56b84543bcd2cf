"""HTCondor: the jobs in the schedd that ARC submits to, less those a factory has yet to make."""

from __future__ import annotations

import os
from collections import Counter

from systemdata.listing import count_rows, locate, name_states
from systemdata.probe import Context
from systemdata.programs import output_of

LRMS = ("condor",)
_STATES = {"PENDING": "1", "RUNNING": "2", "HELD": "5", "COMPLETING": "6", "SUSPENDED": "7"}


def count_jobs(context: Context) -> Counter[str]:
    command = [locate(context, "condor_q", "condor_bin_path"), "-format", r"%d\n", "JobStatus"]
    environ = {**os.environ, "_condor_CONDOR_Q_ONLY_MY_JOBS": "false"}
    if configuration := context.config.lrms_option("condor_config"):
        environ["CONDOR_CONFIG"] = configuration
    output = output_of(context, command, environ, nothing="All queues are empty")
    return name_states(count_rows(output, r"([0-9])", "-- Schedd: "), _STATES, ended="3 4")
