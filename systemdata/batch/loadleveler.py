"""LoadLeveler."""

from __future__ import annotations

from collections.abc import Iterator

from systemdata.listing import BatchJob, list_rows, locate, name_states
from systemdata.probe import Context

LRMS = ("ll",)
_STATES = {
    "PENDING": "I D NQ V VP XP",
    "RUNNING": "R P ST CK",
    "HELD": "H S HS",
    "SUSPENDED": "E EP MP",
    "COMPLETING": "CP RP",
}
# State and id. ARC knows the id without its last part, the step.
_ROW = r"(?P<state>[A-Z]{1,2})!(?P<id>\S+?)(?:\.[0-9]+)?"
_NOTHING = "llq: There is currently no job status to report."


def list_jobs(context: Context) -> Iterator[BatchJob]:
    command = [locate(context, "llq", "ll_bin_path"), "-r", "%st", "%id"]
    rows = list_rows(context, command, _ROW, nothing=_NOTHING)
    return name_states(rows, _STATES, ended="C CA NR RM TX X")
