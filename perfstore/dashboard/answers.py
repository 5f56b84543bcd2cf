"""The sentences that lead the fleet and host pages. The first of them is the answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from datetime import tzinfo
from typing import Literal, NamedTuple

from perflog.internal.records.metrics import meaning_of
from perflog.internal.words import in_short, plural
from perfstore.dashboard.standing import STATES, by_place, state_of
from perfstore.findings import Finding, Incident, Verdict
from perfstore.findings.diagnosis import summary
from perfstore.findings.sentences import subject

#: The colour of an answer or a badge. Only a well-founded all-clear is `good`.
Tone = Literal["good", "plain", "warn", "bad"]

_MAX_REASONS = 3
#: The words of diagnoses and kinds that are no plain English.
_SPELLINGS = {
    "arex": "A-REX",
    "controldir": "control directory",
    "filesystem": "file system",
    "infosys": "information system",
    "change": "slower after a change",
    "memory": "memory short",
    "certificate": "certificate expiry",
    "clock": "clock wrong",
}
_MOVES = {"drift": "growing slower"}


class Headline(NamedTuple):
    tone: Tone
    sentences: Sequence[str]


def tone_of(finding: Finding) -> Tone:
    if not finding.alerts:
        return "plain"
    return "bad" if finding.severity == "critical" else "warn"


def of_fleet(verdicts: Sequence[Verdict]) -> Headline:
    states = [state_of(verdict) for verdict in verdicts]
    count = Counter(states)
    troubled, well = count["critical"] + count["warning"], count["well"]
    rest = [f"What lasts on {plural(count['muted'], 'host')} is muted."] * bool(count["muted"])
    rest += [f"{plural(count['over'], 'host')} had an incident that is over."] * bool(count["over"])
    unknown = [
        each.reason or "" for each, state in zip(verdicts, states) if state == "could not tell"
    ]
    if unknown:
        rest.append(f"Could not tell for {plural(len(unknown), 'host')}{_why(unknown)}.")
    if troubled:
        levels = ", ".join(f"{count[each]:,} {each}" for each in STATES[:2] if count[each])
        needs = f"{troubled:,} of {plural(len(verdicts), 'host')} need{'s' * (troubled == 1)}"
        if len(verdicts) == 1:
            incidents = (each for each in verdicts[0].incidents if each.worst.alerts)
            needs = f"{verdicts[0].host} needs"
            levels = in_short(list(dict.fromkeys(map(diagnosis, incidents))))
        healthy = [f"{plural(well, 'host')} {'is' if well == 1 else 'are'} well."] * bool(well)
        others = " ".join([*healthy, *rest])
        lead = f"{needs} attention: {levels}."
        return Headline("bad" if count["critical"] else "warn", [lead, *filter(None, [others])])
    if len(unknown) == len(verdicts):
        return Headline("plain", rest or ["Could not tell: the filter leaves out every host."])
    judged = plural(len(verdicts) - len(unknown), "host")
    if unknown:
        judged = f"the {judged} that could be judged"
    if any(verdict.findings for verdict in verdicts) or unknown:
        return Headline(
            "plain" if rest else "good", [f"Nothing needs attention on {judged}.", *rest]
        )
    return Headline("good", [f"Nothing slowed, stopped or began to fail on {judged}."])


def _why(reasons: Sequence[str]) -> str:
    if len(set(reasons)) == 1:
        return f", because {reasons[0]}" if len(reasons) == 1 else f". For each, {reasons[0]}"
    # What follows a reason's colon differs from host to host.
    counts = Counter(each.partition(":")[0] for each in reasons).most_common(_MAX_REASONS)
    return "".join(f". For {count:,}, {reason}" for reason, count in counts)


def of_host(verdict: Verdict, zone: tzinfo) -> Headline:
    places, state = by_place(verdict.incidents), state_of(verdict)
    if alerting := places["critical"] + places["warning"]:
        first, *others = alerting
        also = in_short(list(dict.fromkeys(map(diagnosis, others))))
        sentences = [summary(first.head, zone), *[f"Also wrong: {also}."] * bool(others)]
        return Headline(tone_of(first.worst), sentences)
    rest = [
        f"{plural(len(own), 'incident')} {'is' if len(own) == 1 else 'are'} {place}."
        for place, own in places.items()
        if own and place != "notice"
    ]
    if verdict.reason:
        return Headline("plain", [f"Could not tell, because {verdict.reason}.", *rest])
    if verdict.unjudged:
        timings = (name.partition(" ")[::2] for name in verdict.unjudged)
        names = [meaning_of(system, metric, "s").title({}) for system, metric in timings]
        rest.append(f"Too few records to tell for {in_short(list(dict.fromkeys(names)))}.")
    clear = f"Nothing slowed, stopped or began to fail, in {plural(verdict.judged, 'timing')}."
    lead = "Nothing needs attention." if verdict.findings else clear
    return Headline("good" if state == "well" else "plain", [lead, *rest])


def diagnosis(incident: Incident) -> str:
    """What is wrong, in a few words: `disk full`, or without a diagnosis `timing slower`."""
    head = incident.head
    if not head.diagnosis:
        return f"{subject(head).removeprefix('the ')} {_MOVES.get(head.kind, head.kind)}"
    return " ".join(_SPELLINGS.get(word, word) for word in head.diagnosis.split("-"))


def heading(name: str) -> str:
    """A plain name as a title. A name that is one word may be a metric's own, and is kept."""
    if name.startswith("the ") or " " in name.partition(" (")[0]:
        name = name.removeprefix("the ")
        return name[:1].upper() + name[1:]
    return name
