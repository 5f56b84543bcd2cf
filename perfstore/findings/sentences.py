"""Findings in plain sentences. The text holds names that hosts chose, so callers must escape it."""

from __future__ import annotations

from datetime import UTC, tzinfo

from perflog.internal.records.metrics import meaning_of
from perflog.internal.records.units import readable
from perflog.internal.times import calendar_day, moment
from perflog.internal.words import MAX_NAME, duration
from perfstore.findings.model import Finding, Lead


def subject(finding: Finding) -> str:
    """`the batch command squeue`, or the host's name for a silent host."""
    if not finding.metric:
        return name(finding.host)
    called = meaning_of(finding.system or "", finding.metric).called(finding.params)
    rest = [name(text) for text in finding.params.values() if name(text) not in called]
    return f"{called} ({', '.join(rest)})" if rest else called


def describe(finding: Finding, zone: tzinfo = UTC) -> str:
    """What moved, as a sentence that follows its host's name."""
    what, time = subject(finding), when(finding, zone)
    before, after = finding.before or {}, finding.after or {}
    has = "" if finding.ended else "has "
    if finding.kind == "silent":
        return f"the host {'was' if finding.ended else 'has been'} silent {time}."
    if finding.kind == "stopped":
        return f"{what} {has}had no records {time}, though the host's other records went on."
    if finding.kind == "failing" and "failed" in after:
        share, usual = (readable(round(side["failed"], 3), "ratio") for side in (after, before))
        return f"{what} {has}failed {share} of the time {time} (usually {usual})."
    size, statistic = times(finding.ratio or 1), finding.statistic or "p50"
    if after.get(statistic) is None or before.get(statistic) is None:
        return finding.summary or f"{what}: {finding.kind} {time}."
    # ARC counts a job's stages in whole seconds, so a usual level can be 0.
    usual = readable(before[statistic], "s") if before[statistic] else "too short to measure"
    levels = f"{readable(after[statistic], 's')}, usually {usual}"
    if statistic == "p95":
        what = f"the slow tail (p95) of {what}"
    if finding.kind == "drift":
        grew = "grew" if finding.ended else "has grown"
        return f"{what} {grew} slower {time}, by {size} ({levels})."
    return f"{what} {'was' if finding.ended else 'has been'} {size} slower {time} ({levels})."


def when(finding: Finding, zone: tzinfo = UTC) -> str:
    """`since 28 Dec 06:10 UTC`, or `for 20 min from 28 Dec 06:10 UTC`."""
    if finding.kind == "drift":
        began = f"about {calendar_day(finding.onset, zone)}"
        if finding.ended:
            return f"day by day from {began} until {calendar_day(finding.ended, zone)}"
        return f"day by day since {began}"
    onset = moment(finding.onset, zone)
    if finding.ended:
        return f"for {duration(finding.ended - finding.onset)} from {onset}"
    return f"since {onset}"


def describe_lead(lead: Lead) -> str:
    """`the CPU's iowait share rose from 1.2 % to 31 %`."""
    if lead.metric == "arcversion":
        old, new = (name(lead.params.get(key, "?")) for key in ("previous", "version"))
        return f"ARC went from version {old} to {new}"
    if lead.metric == "hostchange":
        options = name(lead.params.get("options", ""))
        words = {"config": f"arc.conf was edited ({options})", "reboot": "the host was rebooted"}
        return words.get(lead.params.get("kind", ""), "A-REX was restarted")
    what = meaning_of("sysinfo", lead.metric, lead.unit).called(lead.params)
    before, after = readable(lead.before, lead.unit), readable(lead.after, lead.unit)
    return f"{what} {'rose' if lead.after > lead.before else 'fell'} from {before} to {after}"


def times(ratio: float) -> str:
    return f"{ratio:,.0f} times" if ratio >= 9.95 else f"{ratio:.1f} times"


def name(text: str) -> str:
    """A name that a host chose, at a length that fits in a sentence."""
    return text[:MAX_NAME]
