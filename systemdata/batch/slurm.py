"""Slurm."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import lru_cache

from systemdata.listing import BatchJob, list_rows, locate
from systemdata.probe import Context

LRMS = ("slurm", "slurmpy")

# A state is one word in capitals, and so is the heading of many a banner.
_ROW = (
    r"(?!(?:ALERT|ATTENTION|DOWNTIME|IMPORTANT|MAINTENANCE|NOTE|NOTICE|WARNING)$)"
    r"(?P<state>[A-Z][A-Z_]+)(?:\|(?P<id>[^|]*)\|(?P<reason>.*))?"
)
# With several clusters, squeue names each one even where it is told to print no header.
_OTHER = r"CLUSTER: "

# The reason codes of squeue(1). A list of nodes may follow one. Plugins may give any text instead.
_REASON = re.compile(
    r"(?:AccountNotAllowed|AccountingPolicy|BadConstraints|BeginTime|Cleaning|Constraints|DeadLine"
    r"|Dependency(?:NeverSatisfied)?|FedJobLock|FrontEndDown|InactiveLimit|Invalid(?:Account|QOS)"
    r"|JobArrayTaskLimit|JobHeld(?:Admin|User)|JobHoldMaxRequeue|JobLaunchFailure|Licenses|NodeDown"
    r"|None|OutOfMemory|Priority|Prolog|ReqNodeNotAvail|Reservation(?:Deleted)?|Resources"
    r"|SchedDefer|SystemFailure|TimeLimit|WaitingForScheduling"
    r"|(?:Assoc|BurstBuffer|Max|Partition|Power|QOS)[A-Za-z]{1,40})(?=,|$)"
)
# squeue prints these sentences in place of a code.
_SENTENCES = {
    "Nodes required for job are DOWN": "ReqNodeNotAvail",
    "launch failed requeued held": "JobLaunchFailure",
    "job requeued in held state": "JobHeldUser",
}


def list_jobs(context: Context) -> Iterator[BatchJob]:
    # Without -r, a pending array is one line.
    command = [locate(context, "squeue", "slurm_bin_path"), "-a", "-h", "-r", "-o", "%T|%i|%r"]
    # Variables such as SQUEUE_USERS would hide jobs.
    environ = {name: text for name, text in os.environ.items() if not name.startswith("SQUEUE_")}
    for row in list_rows(context, command, _ROW, other=_OTHER, environ=environ):
        state, number, reason = row.groups("")
        yield BatchJob(number, state, _code_of(reason) if reason and state == "PENDING" else "")


@lru_cache(maxsize=256)
def _code_of(reason: str) -> str:
    if code := _REASON.match(reason):
        return code[0]
    return next((code for start, code in _SENTENCES.items() if reason.startswith(start)), "other")
