"""What the batch systems share: finding a command, and counting the lines that it prints."""

from __future__ import annotations

import io
import os
import re
from collections import Counter
from collections.abc import Mapping

from systemdata.probe import Context, ProbeError

_MAX_LINE = 4096
_JOB_ID = re.compile(r" *[0-9]")
_ERROR = re.compile(r"\b(?:error|fatal):|^-- Failed to fetch", re.I)


def locate(context: Context, program: str, option: str) -> str:
    """The path of `program` in the directory that arc.conf's `option` names, or its bare name."""
    return os.path.join(context.config.lrms_option(option) or "", program)


def count_rows(
    output: str, row: str, other: str | None = None, header: str | None = None
) -> Counter[str]:
    """Count the lines that match the pattern `row`, by its first group.

    Lines that match `other`, and all down to the first that matches `header`, are not jobs. Any
    other line is a banner, as sites and servers print them, provided that it stands beside jobs
    and looks like neither a job nor an error. Otherwise a changed format could count as no jobs.
    """
    job, no_job = re.compile(row), re.compile("|".join(filter(None, (other, header))) or r"(?!)")
    if header and (found := re.search(f"^(?:{header})", output, re.M)):
        output = output[found.start() :]
    codes: Counter[str] = Counter()
    banner = None
    for text in io.StringIO(output, newline=None):
        line = text.rstrip()[:_MAX_LINE]
        if not line or no_job.match(line):
            continue
        if match := job.fullmatch(line):
            codes[match[1]] += 1
        elif _ERROR.search(line) or (header and _JOB_ID.match(line)):
            raise _unreadable(line)
        else:
            banner = banner or line
    if banner and not codes:
        raise _unreadable(banner)
    return codes


def _unreadable(line: str) -> ProbeError:
    # The message quotes only the line's first word, because the rest names a user and a job.
    word = (line.split() or [line])[0]  # A line that was cut to its limit can be all spaces.
    return ProbeError(f"cannot read the batch system's line that starts {word[:12]!r}")


def name_states(codes: Counter[str], names: Mapping[str, str], ended: str) -> Counter[str]:
    """Give state codes their common `names`, and drop the `ended`. Spaces separate the codes."""
    name_of = {code: name for name, listed in names.items() for code in listed.split()}
    states: Counter[str] = Counter()
    for code, jobs in codes.items():
        if code not in ended.split():
            states[name_of.get(code, code)] += jobs
    return states
