"""LSF."""

from __future__ import annotations

import os
from collections.abc import Iterator

from systemdata.listing import BatchJob, list_rows, locate, name_states
from systemdata.probe import Context

LRMS = ("lsf",)
_STATES = {"PENDING": "PEND WAIT", "RUNNING": "RUN", "HELD": "PSUSP", "SUSPENDED": "USUSP SSUSP"}

# Id, user, state. A parallel job's further hosts come on indented lines.
_ROW = r"(?P<id>\d\S*) +\S+ +(?P<state>[A-Z]+) .*"
_OTHER = r" "
_HEADER = r"JOBID +USER "
_NOTHING = "No unfinished job found"
_PROFILE = "/usr/share/lsf/conf/profile.lsf"  # The default of ARC 6 and 7.0.


def list_jobs(context: Context) -> Iterator[BatchJob]:
    command = [locate(context, "bjobs", "lsf_bin_path"), "-w", "-u", "all"]
    profile = context.config.lrms_option("lsf_profile_path") or _PROFILE
    if os.path.exists(profile):  # LSF's commands find their cluster by what it exports.
        command = ["/bin/sh", "-c", '. "$0" >/dev/null; exec "$@"', profile, *command]
    rows = list_rows(context, command, _ROW, other=_OTHER, header=_HEADER, nothing=_NOTHING)
    return name_states(rows, _STATES, ended="DONE EXIT")
