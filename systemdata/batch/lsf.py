"""LSF."""

from __future__ import annotations

import os
from collections import Counter

from systemdata.listing import count_rows, locate, name_states
from systemdata.probe import Context
from systemdata.programs import output_of

LRMS = ("lsf",)
_STATES = {"PENDING": "PEND WAIT", "RUNNING": "RUN", "HELD": "PSUSP", "SUSPENDED": "USUSP SSUSP"}

# Id, user, state. A parallel job's further hosts come on indented lines.
_ROW = r"\d\S* +\S+ +([A-Z]+) .*"
_OTHER = r" "
_HEADER = r"JOBID +USER "
_PROFILE = "/usr/share/lsf/conf/profile.lsf"  # The default of ARC 6 and 7.


def count_jobs(context: Context) -> Counter[str]:
    command = [locate(context, "bjobs", "lsf_bin_path"), "-w", "-u", "all"]
    profile = context.config.lrms_option("lsf_profile_path") or _PROFILE
    if os.path.exists(profile):  # LSF's commands find their cluster by what it exports.
        command = ["/bin/sh", "-c", '. "$0" >/dev/null; exec "$@"', profile, *command]
    output = output_of(context, command, nothing="No unfinished job found")
    return name_states(count_rows(output, _ROW, _OTHER, _HEADER), _STATES, ended="DONE EXIT")
