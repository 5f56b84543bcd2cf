"""Findings in plain sentences. The text holds names that hosts chose, so callers must escape it."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone, tzinfo

from perflog.internal.records.units import readable
from perfstore.findings.model import Finding, Lead

_MAX_NAME = 80

#: Plain words for the samples that are often leads. A name in braces is one of their parameters.
_SAMPLES = {
    "arccpuusage": "the CPU use of {process}",
    "arcdtrs": "the number of transfers in state {state}",
    "arcjobs": "the number of ARC jobs in state {state}",
    "arcmemory": "the memory of {process}",
    "arexheartbeat": "the age of A-REX's heartbeat",
    "batchjobs": "the number of batch jobs in state {state}",
    "controldirfiles": "the number of files in the control directory",
    "cpuusage": "the CPU's {mode} share",
    "deliveryload": "the load on {deliveryhost}",
    "diskfree": "free space under {path}",
    "diskused": "used space under {path}",
    "fslatency": "file system latency under {path}",
    "inodesfree": "the number of free inodes under {path}",
    "loadavg": "the load average",
    "memavailable": "available memory",
    "memfree": "free memory",
    "numberofdtr": "the number of transfer requests",
    "pressure": "{resource} pressure",
    "swapused": "swap in use",
}


def subject(finding: Finding) -> str:
    """`lrmscalltiming (squeue)`, or the host's name for a silent host."""
    return _named(finding.metric or finding.host, finding.params)


def describe(finding: Finding, zone: tzinfo = timezone.utc) -> str:
    """One finding as a sentence that follows its host's name."""
    name, time = subject(finding), when(finding, zone)
    before, after = finding.before or {}, finding.after or {}
    if finding.kind == "silent":
        return f"the host {'was' if finding.ended else 'has been'} silent {time}."
    if finding.kind == "stopped":
        had = "had" if finding.ended else "has had"
        return f"{name} {had} no records {time}, though the host's other records went on."
    if finding.kind == "failing" and "failed" in after:
        name = _named("transfers", finding.params) if finding.metric == "transferfailed" else name
        share, usual = (readable(round(side["failed"], 3), "ratio") for side in (after, before))
        whole = name if finding.metric == "transferfailed" else f"the runs of {name}"
        failed = "failed" if finding.ended else "have failed"
        return f"{share} of {whole} {failed} {time} (usually {usual})."
    size, statistic = times(finding.ratio or 1), finding.statistic or "p50"
    if after.get(statistic) is None or before.get(statistic) is None:
        return finding.summary or f"{name}: {finding.kind} {time}."
    levels = f"{readable(after[statistic], 's')}, usually {readable(before[statistic], 's')}"
    if statistic == "p95":
        name = f"the slow tail (p95) of {name}"
    if finding.kind == "drift":
        return f"{name} has grown slower {time}, by {size} on average ({levels})."
    return f"{name} {'was' if finding.ended else 'has been'} {size} slower {time} ({levels})."


def when(finding: Finding, zone: tzinfo = timezone.utc) -> str:
    """`since 28 Dec 06:10 UTC`, or `for 20 min from 28 Dec 06:10 UTC`."""
    if finding.kind == "drift":
        return f"day by day since about {finding.onset.astimezone(zone):%-d %b}"
    onset = moment(finding.onset, zone)
    if finding.ended:
        return f"for {duration(finding.ended - finding.onset)} from {onset}"
    return f"since {onset}"


def describe_lead(lead: Lead) -> str:
    """`the CPU's iowait share rose from 1.2 % to 31 %`."""
    if lead.metric == "arcversion":
        old, new = (lead.params.get(name, "?")[:_MAX_NAME] for name in ("previous", "version"))
        return f"ARC went from version {old} to {new}"
    try:
        name = _SAMPLES[lead.metric].format_map(lead.params)
    except KeyError:
        name = _named(lead.metric, lead.params)
    before, after = readable(lead.before, lead.unit), readable(lead.after, lead.unit)
    return f"{name} {'rose' if lead.after > lead.before else 'fell'} from {before} to {after}"


def times(ratio: float) -> str:
    return f"{ratio:,.0f} times" if ratio >= 9.95 else f"{ratio:.1f} times"


def name(text: str) -> str:
    """A name that a host chose, at a length that fits in a sentence."""
    return text[:_MAX_NAME]


def capitalised(sentence: str) -> str:
    """A sentence that starts with a metric's own name keeps that name as it is."""
    return "T" + sentence[1:] if sentence.startswith("the ") else sentence


def moment(time: datetime, zone: tzinfo = timezone.utc) -> str:
    return f"{time.astimezone(zone):%-d %b %H:%M %Z}"


def duration(length: timedelta) -> str:
    """`45 min`, `3.5 h` or `12 days`."""
    seconds = length.total_seconds()
    if seconds < 90 * 60:
        return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
    return (
        f"{round(seconds / 3600, 1):g} h" if seconds < 48 * 3600 else f"{seconds / 86400:.0f} days"
    )


def _named(name: str, params: dict[str, str]) -> str:
    values = ", ".join(value[:_MAX_NAME] for value in params.values())
    return f"{name[:_MAX_NAME]} ({values})" if values else name[:_MAX_NAME]
