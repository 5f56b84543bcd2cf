"""What the batch systems share: finding a command, and counting the lines that it prints."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping

from systemdata.probe import Context, ProbeError


def locate(context: Context, program: str, option: str) -> str:
    """Where arc.conf's `option` says that `program` is. Without it, PATH decides."""
    return os.path.join(context.config.lrms_option(option) or "", program)


def count_rows(output: str, row: str, other: str | None = None) -> Counter[str]:
    """Count the first group of `row` over the lines, but for those that match `other`.

    Any other line is an error: skipping it could turn a changed format into a count of zero.
    """
    job, no_job = re.compile(row), re.compile(other or r"(?!)")
    codes: Counter[str] = Counter()
    for line in output.split("\n"):
        if not line.strip() or no_job.match(line):
            continue
        match = job.fullmatch(line.rstrip())
        if match is None:
            # Only its start, because the rest names a user and a job.
            raise ProbeError(f"cannot read the batch system's line that starts {line[:12]!r}")
        codes[match[1]] += 1
    return codes


def name_states(codes: Counter[str], names: Mapping[str, str], ended: str) -> Counter[str]:
    """Rename `codes`. `names` and `ended` list them between spaces; the rest keep their own."""
    name_of = {code: name for name, listed in names.items() for code in listed.split()}
    states: Counter[str] = Counter()
    for code, jobs in codes.items():
        if code not in ended.split():
            states[name_of.get(code, code)] += jobs
    return states
