"""The sentences that lead the fleet, host and metric pages. The first of them is the answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from math import comb
from typing import Literal, NamedTuple

from perflog.internal.query.summary import Row
from perflog.internal.records.metrics import find_metric, names_of
from perflog.internal.records.units import readable
from perflog.internal.words import plural
from perfstore.findings import Finding, Verdict
from perfstore.findings.model import worst_first
from perfstore.findings.sentences import describe, describe_lead

#: The colour of an answer or a badge. Only a well-founded all-clear is `good`.
Tone = Literal["good", "plain", "warn", "bad"]

#: A host or a version stands out at this many times another's median.
_STANDS_OUT = 2
#: A median of fewer records is not compared.
_MIN_RECORDS = 10
#: The p-value (Fisher's exact test) below which a version that slowed hosts share is named.
_MAX_CHANCE = 0.05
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
        doubt = [f"Too few records to tell for {_listed(unjudged)}."] if unjudged else []
        return Answer("good", [clear, *doubt])
    first, *others = verdict.incidents
    sentences = [sentence(describe(first.worst, zone))]
    if first.leads:
        sentences.append(f"Likeliest lead: {describe_lead(first.leads[0])}.")
    if began := len(first.findings) - 1:
        sentences.append(f"{plural(began, 'more finding')} began with it.")
    sentences += [f"Also, {describe(other.worst, zone)}" for other in others[:_MAX_NAMED]]
    return Answer(tone_of(verdict.alerting or first.worst), sentences)


def of_metric(
    rows: list[Row],
    verdicts: Sequence[Verdict],
    versions: Mapping[str, str],
    ours: str,
    zone: tzinfo,
) -> Answer:
    """`rows` are the versions' and the hosts'. `ours` is the host that the reader came from."""
    hit = [verdict for verdict in verdicts if verdict.state == "slowed"]
    hit.sort(key=lambda verdict: verdict.host != ours)
    metric = rows[0]["metric"]
    sentences = [
        *_changes(metric[:_MAX_NAME], verdicts, hit),
        *_shared_version(verdicts, hit, versions),
        *(_of_ours(each) for each in verdicts if hit and each.host == ours and each not in hit),
        *(f"On {each.host}, {describe(each.findings[0], zone)}" for each in hit[:_MAX_NAMED]),
        *_unjudged(metric),
    ]
    if metric not in names_of("failure") or not sentences:  # Its records are each 1, on every host.
        sentences.append(_of_hosts([row for row in rows if row["host"]], ours))
        sentences += _of_versions([row for row in rows if not row["host"]])
    return Answer(tone_of(hit[0].findings[0]) if hit else "plain", sentences)


def _shared_version(
    verdicts: Sequence[Verdict], hit: list[Verdict], versions: Mapping[str, str]
) -> Iterator[str]:
    """What the hosts with a finding have in common, if chance is unlikely to explain it."""
    well = [versions.get(each.host) for each in verdicts if each.state == "well"]
    shared, *others = {versions.get(each.host) for each in hit} or {None}
    if others or not shared:
        return
    alike = well.count(shared)
    if comb(alike + len(hit), len(hit)) / comb(len(well) + len(hit), len(hit)) < _MAX_CHANCE:
        rest = f"{alike:,} of the {len(well):,} hosts without one"
        yield f"They all run {shared[:_MAX_NAME]}, against {rest}."


def _of_ours(verdict: Verdict) -> str:
    if verdict.state == "well":
        return f"It has none on {verdict.host}."
    return f"Could not tell for {verdict.host}, because {verdict.reason or 'it is silent'}."


def _changes(metric: str, verdicts: Sequence[Verdict], hit: list[Verdict]) -> Iterator[str]:
    worsened = "rose" if metric in names_of("failure") else "slowed"
    judged = len(hit) + sum(verdict.state == "well" for verdict in verdicts)
    unjudged = f" Could not tell for {len(verdicts) - judged:,} more." * (judged < len(verdicts))
    if hit:
        opening = "It is one host: " if len(hit) == 1 else "It is some hosts: "
        if len(hit) > max(1, judged / 2):
            opening = "It is every host: " if len(hit) == judged else "It is most hosts: "
        if judged == 1 or judged < len(verdicts) / 2:
            opening = ""
        share = f"{len(hit):,} of {plural(judged, 'host')}"
        yield f"{opening}{metric} has a finding on {share}.{unjudged}"
    elif judged:
        yield f"{metric} {worsened} on no host, of the {judged:,} judged.{unjudged}"
    elif verdicts:
        reason = verdicts[0].reason or "it is silent"
        yield f"Could not tell whether {metric} {worsened}. For {verdicts[0].host}, {reason}."


def _of_hosts(rows: list[Row], ours: str) -> str:
    if len({row["host"] for row in rows}) == 1:
        median = readable(rows[0]["p50"], rows[0]["unit"])
        return f"Its median is {median} on {rows[0]['host']}. There is no other host to compare."
    compared = [row for row in rows if row["count"] >= _MIN_RECORDS and row["ratio"] is not None]
    if len({row["host"] for row in compared}) < 2:
        return "Could not tell how hosts compare: too few have enough records above zero."
    high = [row for row in compared if row["ratio"] >= _STANDS_OUT]
    high.sort(key=lambda row: row["host"] != ours)
    if high:
        listed = _listed([f"{row['host']} ({_times(row['ratio'])})" for row in high])
        return f"Over the whole period, it is far above the median host's on {listed}."
    low, top = (readable(row["p50"], row["unit"]) for row in (compared[-1], compared[0]))
    return f"Over the whole period, the hosts' medians lie between {low} and {top}."


def _of_versions(rows: list[Row]) -> Iterator[str]:
    """One host alone says nothing of its version."""
    known = [row for row in rows if row["version"] and row["hosts"] > 1]
    if len(known) > 1 and known[0]["p50"] >= _STANDS_OUT * known[-1]["p50"] > 0:
        high, low = (
            f"{row['version'][:_MAX_NAME]} ({plural(row['hosts'], 'host')})"
            for row in (known[0], known[-1])
        )
        yield f"It is {_times(known[0]['p50'] / known[-1]['p50'])} as high on {high} as on {low}."


def _times(ratio: float) -> str:
    return f"{readable(float(f'{min(ratio, 1e12):.2g}'), 'count')} times"


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def sentence(clause: str) -> str:
    """A clause as a sentence. A name at its start keeps its letter case."""
    first, _, rest = clause.partition(" ")
    if first in ("a", "no", "the"):
        clause = f"{first.capitalize()} {rest}"
    return clause if clause.endswith(("?", ".")) else f"{clause}."


def _unjudged(metric: str) -> list[str]:
    """What the detector leaves out of a metric, because it is the jobs' own time."""
    row = find_metric(metric)
    if row and row.role == "stage":
        *stages, last = (stage for _, stage in row.but)
        names = f"{', '.join(stages)} and {last}"
        return [f"The stages {names} are not judged: they hold the jobs' own time."]
    is_of_jobs = row and (row.role, row.unit) == ("job", "s")
    return [f"Could not tell whether {metric} slowed: it holds the jobs' own time."] * bool(
        is_of_jobs
    )
