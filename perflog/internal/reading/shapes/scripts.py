"""The lines of the batch systems' submit and scan scripts: `[TIME] SCRIPT, LABEL: SECONDS`."""

from __future__ import annotations

import re

from perflog.internal.reading.shapes.shape import Content, LineError, amount, untimed

SCRIPT = re.compile(r"(?:submit|scan|cancel)-([a-z0-9_]+)-job", re.IGNORECASE | re.ASCII)

#: The metric for each label, in lower case and without its spaces and job counts.
_METRICS = {
    "jobscriptcreation": "jobcreationtiming",
    "jobsubmission": "jobsubmissiontiming",
    "jobsiubmission": "jobsubmissiontiming",  # ARC's spelling, for PBS.
    "controldirtraversal": "controldirscantiming",
    "controldirtraversalandprocessing": "jobhandlingtiming",
    "jobhandling": "jobhandlingtiming",
    "jobprocessing": "jobhandlingtiming",
}
_COUNTS = {
    "r": "running",
    "d": "done",
    "z": "unknown",
    "f": "failed",
    "t": "total",
    "handled": "handled",
}
_COUNT = re.compile(rf"\b({'|'.join(_COUNTS)})=[ \t]*([0-9]*)")
_COMMAND = re.compile(
    r"(?:squeue|sacct|scontrol|sinfo|condor_\w+|llq|bjobs|bhist|qstat|qacct)(?: |$)", re.IGNORECASE
)
_THREE_DECIMALS = re.compile(r"[0-9]+[.,][0-9]{3}")


def read(text: str) -> Content | None:
    """Read what follows the time, if it starts with a script's name."""
    script, _, rest = text.partition(",")
    match = SCRIPT.fullmatch(script.strip())
    if match is None:
        return None
    label, colon, number = (part.strip() for part in rest.rpartition(":"))
    if not colon:
        raise LineError("expected 'LABEL: SECONDS' after the script's name")
    metric, params = _meaning(label)
    # The scripts subtract wall-clock times in awk. An empty or negative result is no measurement.
    if not number or (seconds := amount(number, "s")) < 0:
        return Content([], whole=False)
    params = {"lrms": match[1].lower(), **params}
    record = untimed("backends", metric, seconds, "s", params, subsystem=match[0].lower())
    return Content([record], whole=_THREE_DECIMALS.fullmatch(number) is not None)


def _meaning(label: str) -> tuple[str, dict[str, str]]:
    if _COMMAND.match(label):
        return "lrmscalltiming", {"command": label}
    name, _, counts = label.lower().partition(",")
    metric = _METRICS.get("".join(name.split()))
    pairs = _COUNT.findall(counts)
    if metric is None or _COUNT.sub("", counts).strip(", \t"):
        raise LineError(f"{label[:40]!r} is not a label that ARC's scripts write")
    return metric, {_COUNTS[key]: number for key, number in pairs if number}
