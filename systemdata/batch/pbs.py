"""Torque, PBS Pro and OpenPBS."""

from __future__ import annotations

from collections.abc import Iterator

from systemdata.listing import BatchJob, list_rows, locate, name_states
from systemdata.probe import Context

LRMS = ("pbs", "pbspro")
_STATES = {"PENDING": "Q W T", "RUNNING": "R", "HELD": "H", "SUSPENDED": "S U", "COMPLETING": "E"}

# Id, name, user, time used, state, queue. Read from the right, as a name may hold spaces.
_ROW = r"(?P<id>\d[^\s.]*)(?:\.\S*)? .* (?P<state>[A-Z]) +\S+"
# With -t, PBS Pro lists an array itself, `12[].server`, above its members.
_OTHER = r"-----|\d+\[\]"
_HEADER = r"Job [Ii][Dd] +Name "


def list_jobs(context: Context) -> Iterator[BatchJob]:
    command = [locate(context, "qstat", "pbs_bin_path"), "-t"]
    rows = list_rows(context, command, _ROW, other=_OTHER, header=_HEADER)
    return name_states(rows, _STATES, ended="C F M X")
