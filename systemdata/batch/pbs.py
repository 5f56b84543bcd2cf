"""Torque, PBS Pro and OpenPBS."""

from __future__ import annotations

from collections import Counter

from systemdata.listing import count_rows, locate, name_states
from systemdata.probe import Context
from systemdata.programs import output_of

LRMS = ("pbs", "pbspro")
_STATES = {"PENDING": "Q W T", "RUNNING": "R", "HELD": "H", "SUSPENDED": "S U", "COMPLETING": "E"}

# Id, name, user, time used, state, queue. Read from the right, as a name may hold spaces.
_ROW = r"\d\S* .* ([A-Z]) +\S+"
# With -t, PBS Pro lists an array itself, `12[].server`, above its members.
_OTHER = r"-----|\d+\[\]"
_HEADER = r"Job [Ii][Dd] +Name "


def count_jobs(context: Context) -> Counter[str]:
    output = output_of(context, [locate(context, "qstat", "pbs_bin_path"), "-t"])
    return name_states(count_rows(output, _ROW, _OTHER, _HEADER), _STATES, ended="C F M X")
