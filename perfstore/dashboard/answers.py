"""The sentences that lead the fleet and host pages. The first of them is the answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from datetime import tzinfo
from typing import Literal, NamedTuple

from perflog.internal.words import plural
from perfstore.findings import Finding, Verdict
from perfstore.findings.model import worst_first
from perfstore.findings.sentences import describe, describe_lead

#: The colour of an answer or a badge. Only a well-founded all-clear is `good`.
Tone = Literal["good", "plain", "warn", "bad"]

_MAX_NAMED = 3
_MAX_NAME = 80


class Answer(NamedTuple):
    tone: Tone
    sentences: Sequence[str]


def tone_of(finding: Finding) -> Tone:
    if not finding.alerts:
        return "plain"
    return "bad" if finding.severity == "critical" else "warn"


def of_fleet(verdicts: Sequence[Verdict]) -> Answer:
    """`verdicts` has the worst first."""
    troubled = [finding for verdict in verdicts if (finding := verdict.alerting)]
    quiet = sum(verdict.lasting for verdict in verdicts) - len(troubled)
    unknown = [verdict for verdict in verdicts if verdict.state == "unknown"]
    well = sum(verdict.state == "well" for verdict in verdicts)
    over = len(verdicts) - len(troubled) - len(unknown) - well - quiet
    rest = [f"{plural(over, 'host')} had a finding that is over."] if over else []
    if quiet:
        rest.append(f"What lasts on {plural(quiet, 'host')} is muted or minor.")
    if unknown:
        reasons = [each.reason or "" for each in unknown]
        rest.append(f"Could not tell for {plural(len(unknown), 'host')}{_why(reasons)}.")
    if troubled:
        kinds = Counter(
            "slowed" if each.kind in ("slower", "drift") else each.kind for each in troubled
        )
        listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        needs = (
            f"{len(troubled):,} of {plural(len(verdicts), 'host')} need{'s' * (len(troubled) == 1)}"
        )
        if len(verdicts) == 1:
            needs, listed = f"{verdicts[0].host} needs", next(iter(kinds))
        healthy = [f"{plural(well, 'host')} {'is' if well == 1 else 'are'} well."] if well else []
        others = " ".join([*healthy, *rest])
        return Answer(
            tone_of(min(troubled, key=worst_first)),
            [f"{needs} attention: {listed}.", *filter(None, [others])],
        )
    if not (well or over or quiet):
        return Answer("plain", rest or ["Could not tell: the filter leaves out every host."])
    if not rest:
        return Answer(
            "good", [f"Nothing slowed, stopped or began to fail on {plural(well, 'host')}."]
        )
    opening = "Nothing needs attention" if quiet else "No finding lasts"
    judged = plural(well + over + quiet, "host")
    return Answer("plain", [f"{opening} on the {judged} that could be judged.", *rest])


def _why(reasons: Sequence[str]) -> str:
    if len(set(reasons)) == 1:
        return f", because {reasons[0]}" if len(reasons) == 1 else f". For each, {reasons[0]}"
    # What follows a reason's colon differs from host to host.
    counts = Counter(each.partition(":")[0] for each in reasons).most_common(_MAX_NAMED)
    return "".join(f". For {count:,}, {reason}" for reason, count in counts)


def of_host(verdict: Verdict, zone: tzinfo) -> Answer:
    if not verdict.findings and verdict.reason:
        return Answer("plain", [f"Could not tell, because {verdict.reason}."])
    if not verdict.findings:
        clear = f"Nothing slowed, stopped or began to fail, in {plural(verdict.judged, 'timing')}."
        unjudged = [name[:_MAX_NAME] for name in verdict.unjudged]
        doubt = [f"Too few records to tell for {in_short(unjudged)}."] if unjudged else []
        return Answer("good", [clear, *doubt])
    first, *others = verdict.incidents
    sentences = [sentence(describe(first.worst, zone))]
    if first.leads:
        sentences.append(f"Likeliest lead: {describe_lead(first.leads[0])}.")
    if began := len(first.findings) - 1:
        sentences.append(f"{plural(began, 'more finding')} began with it.")
    sentences += [f"Also, {describe(other.worst, zone)}" for other in others[:_MAX_NAMED]]
    return Answer(tone_of(verdict.alerting or first.worst), sentences)


def in_short(names: Sequence[str]) -> str:
    """`a, b, c and 2 more`."""
    rest = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def sentence(clause: str) -> str:
    """A clause as a sentence. A name at its start keeps its letter case."""
    first, _, rest = clause.partition(" ")
    if first in ("a", "could", "no", "the"):
        clause = f"{first.capitalize()} {rest}"
    return clause if clause.endswith(("?", ".")) else f"{clause}."
