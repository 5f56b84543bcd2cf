"""What the batch systems share: finding a command, and counting the lines that it prints."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping

from systemdata.probe import Context, ProbeError


def locate(context: Context, program: str, option: str) -> str:
    """The path of `program` in the directory that arc.conf's `option` names, or its bare name."""
    return os.path.join(context.config.lrms_option(option) or "", program)


def count_rows(output: str, row: str, other: str | None = None) -> Counter[str]:
    """Count lines by the first group of the pattern `row`, skipping those that match `other`.

    Any other line is an error: skipping it could turn a changed format into a count of zero.
    """
    job, no_job = re.compile(row), re.compile(other or r"(?!)")
    codes: Counter[str] = Counter()
    for line in output.split("\n"):
        if not line.strip() or no_job.match(line):
            continue
        match = job.fullmatch(line.rstrip())
        if match is None:
            # The message quotes only the line's start, because the rest names a user and a job.
            raise ProbeError(f"cannot read the batch system's line that starts {line[:12]!r}")
        codes[match[1]] += 1
    return codes


def name_states(codes: Counter[str], names: Mapping[str, str], ended: str) -> Counter[str]:
    """Give state codes their common `names`, and drop the `ended`. Spaces separate the codes."""
    name_of = {code: name for name, listed in names.items() for code in listed.split()}
    states: Counter[str] = Counter()
    for code, jobs in codes.items():
        if code not in ended.split():
            states[name_of.get(code, code)] += jobs
    return states
