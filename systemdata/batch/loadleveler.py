"""LoadLeveler."""

from __future__ import annotations

from collections import Counter

from systemdata.listing import count_rows, locate, name_states
from systemdata.probe import Context
from systemdata.programs import output_of

LRMS = ("ll",)
_STATES = {
    "PENDING": "I D NQ V VP XP",
    "RUNNING": "R P ST CK",
    "HELD": "H S HS",
    "SUSPENDED": "E EP MP",
    "COMPLETING": "CP RP",
}
_NOTHING = "llq: There is currently no job status to report."


def count_jobs(context: Context) -> Counter[str]:
    command = [locate(context, "llq", "ll_bin_path"), "-r", "%st", "%id"]
    codes = count_rows(output_of(context, command, nothing=_NOTHING), r"([A-Z]{1,2})!\S+")
    return name_states(codes, _STATES, ended="C CA NR RM TX X")
