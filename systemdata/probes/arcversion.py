"""The version of ARC that is installed."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator

from systemdata.probe import Context, NoDataError, Probe, ProbeError, Value
from systemdata.programs import output_of


def _find_arched() -> str | None:
    if location := os.environ.get("ARC_LOCATION"):
        return shutil.which("arched", path=f"{location}/sbin")
    # cron's PATH has no sbin.
    return shutil.which("arched") or shutil.which("arched", path="/usr/sbin:/usr/local/sbin")


def _measure(context: Context) -> Iterator[Value]:
    arched = _find_arched()
    if arched is None:
        raise NoDataError("ARC is not installed")
    output = output_of(context, [arched, "--version"])
    match = re.search(r"version (\d[\w.+~-]{0,40})", output)
    if match is None:
        raise ProbeError(f"arched --version printed {output!r}")
    yield Value("arcversion", 1, "count", {"version": match[1]})


PROBE = Probe("arcversion", ("arcversion",), _measure)
