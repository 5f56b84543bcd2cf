"""Grid Engine."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import lru_cache

from systemdata.listing import BatchJob, list_rows, locate
from systemdata.probe import Context

LRMS = ("sge",)

# Id, priority, name, user, state, date. Grid Engine allows no space in a name.
_ROW = r" *(?P<id>\d+) +\S+ +\S+ +\S+ +(?P<state>[A-Za-z]+) +\d.*"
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


def list_jobs(context: Context) -> Iterator[BatchJob]:
    environ = dict(os.environ)
    for option in ("sge_root", "sge_cell", "sge_qmaster_port", "sge_execd_port"):
        if value := context.config.lrms_option(option):
            environ[option.upper()] = value
    if "lrms" in context.config.arc.blocks:
        environ.setdefault("SGE_ROOT", "/gridware/sge")  # The default of ARC 6 and 7.0.
    # `-g d` gives each task of an array a line.
    command = [locate(context, "qstat", "sge_bin_path"), "-u", "*", "-g", "d"]
    for row in list_rows(context, command, _ROW, other=_OTHER, header=_HEADER, environ=environ):
        yield BatchJob(row["id"], _name_of(row["state"]))


@lru_cache(maxsize=256)
def _name_of(code: str) -> str:
    return next((name for letters, name in _LETTERS if set(letters) & set(code)), code)
