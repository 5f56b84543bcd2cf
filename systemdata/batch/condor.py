"""HTCondor: the jobs in the schedd that ARC submits to, less those a factory has yet to make."""

from __future__ import annotations

import os
from collections.abc import Iterator

from systemdata.listing import BatchJob, list_rows, locate
from systemdata.probe import Context

LRMS = ("condor",)
_STATES = {"1": "PENDING", "2": "RUNNING", "5": "HELD", "6": "COMPLETING", "7": "SUSPENDED"}
_ENDED = ("3", "4")

_ROW = r"(?P<state>[0-9])(?: (?P<id>[0-9]+) (?P<hold>\w+))?"
# The manual's names for the usual values of HoldReasonCode. HoldReason itself is free text.
_HOLDS = {
    "1": "UserRequest",
    "3": "JobPolicy",
    "6": "FailedToCreateProcess",
    "7": "UnableToOpenOutput",
    "8": "UnableToOpenInput",
    "12": "TransferOutputError",
    "13": "TransferInputError",
    "14": "IwdError",
    "15": "SubmittedOnHold",
    "16": "SpoolingInput",
    "21": "StartdHeldJob",
    "26": "SystemPolicy",
    "34": "JobOutOfResources",
}


def list_jobs(context: Context) -> Iterator[BatchJob]:
    condor_q = locate(context, "condor_q", "condor_bin_path")
    command = [condor_q, "-af", "JobStatus", "ClusterId", "HoldReasonCode"]
    environ = {**os.environ, "_condor_CONDOR_Q_ONLY_MY_JOBS": "false"}
    if configuration := context.config.lrms_option("condor_config"):
        environ["CONDOR_CONFIG"] = configuration
    for row in list_rows(
        context, command, _ROW, other="-- Schedd: ", nothing="All queues are empty", environ=environ
    ):
        code, cluster, hold = row.groups("")
        if code not in _ENDED:
            state = _STATES.get(code, code)
            reason = {"PENDING": "Idle", "HELD": _HOLDS.get(hold, "Held")}.get(state, "")
            yield BatchJob(cluster, state, reason)
