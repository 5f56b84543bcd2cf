"""Grid Engine."""

from __future__ import annotations

import os
from collections import Counter

from systemdata.listing import count_rows, locate
from systemdata.probe import Context
from systemdata.programs import output_of

LRMS = ("sge",)

# Id, priority, name, user, state, date. Grid Engine allows no space in a name.
_ROW = r" *\d+ +\S+ +\S+ +\S+ +([A-Za-z]+) +\d.*"
_OTHER = r"-----"
_HEADER = r"job-ID +prior "

# A state is a set of letters, such as `hqw`. The first of these that it holds decides.
_LETTERS = (
    ("d", "COMPLETING"),
    ("E", "ERROR"),
    ("sST", "SUSPENDED"),
    ("rt", "RUNNING"),
    ("h", "HELD"),
    ("qw", "PENDING"),
)


def count_jobs(context: Context) -> Counter[str]:
    environ = dict(os.environ)
    for option in ("sge_root", "sge_cell", "sge_qmaster_port", "sge_execd_port"):
        if value := context.config.lrms_option(option):
            environ[option.upper()] = value
    if "lrms" in context.config.arc.blocks:
        environ.setdefault("SGE_ROOT", "/gridware/sge")  # The default of ARC 6 and 7.
    # `-g d` gives each task of an array a line.
    command = [locate(context, "qstat", "sge_bin_path"), "-u", "*", "-g", "d"]
    output = output_of(context, command, environ)
    states: Counter[str] = Counter()
    for code, jobs in count_rows(output, _ROW, _OTHER, _HEADER).items():
        states[next((name for letters, name in _LETTERS if set(letters) & set(code)), code)] += jobs
    return states
