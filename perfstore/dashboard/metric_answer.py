"""The sentences that lead a metric's page. The first of them is the answer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

from perflog.internal.query.summary import Row
from perflog.internal.records.metrics import Metric
from perflog.internal.records.units import readable
from perflog.internal.words import in_short, plural, sentence
from perfstore.dashboard.answers import Headline, tone_of
from perfstore.findings import Finding, Verdict
from perfstore.findings.sentences import describe, subject, times
from perfstore.query.releases import sentences as releases
from perfstore.query.releases.effects import Effect

#: A host stands out at this many times the median host's median.
_STANDS_OUT = 2
#: A median of fewer records is not compared.
_MIN_RECORDS = 10
_MAX_DESCRIBED = 3


class Facts(NamedTuple):
    metric: Metric
    #: The plain name of as much of it as the page shows.
    title: str
    #: One row for each host, the highest first.
    hosts: Sequence[Row]
    #: With only this metric's findings. `judged` says whether the host has enough of its records.
    verdicts: Sequence[Verdict]
    effects: Sequence[Effect]


def of_metric(facts: Facts, ours: str, until: datetime, zone: tzinfo) -> Headline:
    """`ours` is the host that the reader came from."""
    hit: dict[str, Finding] = {}
    over: dict[str, Finding] = {}
    for verdict in sorted(facts.verdicts, key=lambda verdict: verdict.host != ours):
        if verdict.state == "slowed":
            lasting = [each for each in verdict.findings if not each.ended or each.ended > until]
            (hit if lasting else over)[verdict.host] = (lasting or verdict.findings)[0]
    described = [*hit.items(), *over.items()][:_MAX_DESCRIBED]
    sentences = [
        *_spread(facts, hit, over),
        *(_of_ours(each) for each in facts.verdicts if hit and each.host == ours not in hit | over),
        *(f"On {host}, {_in_brief(facts, finding, zone)}" for host, finding in described),
    ]
    if rest := list(hit)[_MAX_DESCRIBED:]:
        sentences.append(f"It also has one on {in_short(rest)}.")
    sentences += [*_unjudged(facts), *_of_releases(facts, ours)]
    if facts.metric.role != "failure" or not sentences:  # Its records are each 1, on every host.
        sentences.append(_of_hosts(facts.hosts, ours))
    return Headline(tone_of(next(iter(hit.values()))) if hit else "plain", sentences)


def _spread(facts: Facts, hit: dict[str, Finding], over: dict[str, Finding]) -> Iterator[str]:
    """How much of the fleet has a finding when the period ends.

    The share is of all hosts that have the timing, so it is the same for any start of the period.
    Which of the others can be called well does depend on that, and is said apart.
    """
    title, verdicts = facts.title, facts.verdicts
    worsened = "rose" if facts.metric.role == "failure" else "slowed"
    well = sum(verdict.state == "well" for verdict in verdicts)
    alive = [each for each in verdicts if each.state != "silent"]
    untold, silent = len(alive) - len(hit) - len(over) - well, len(verdicts) - len(alive)
    if hit:
        judged = sum(bool(each.judged or each.findings) for each in alive)
        opening = "one host" if len(hit) == 1 else "some hosts"
        if len(hit) > max(1, len(alive) / 2):
            opening = "every host" if len(hit) == len(alive) else "most hosts"
        share = f"{title} has a finding on {len(hit):,} of {plural(len(alive), 'host')}."
        yield f"It is {opening}: {share}" if judged > max(1, len(alive) / 2) else sentence(share)
    elif over:
        judged = well + len(over)
        yield sentence(f"{title} has no finding that lasts, on the {plural(judged, 'host')} judged")
    elif well:
        yield sentence(f"{title} {worsened} on no host, of the {well:,} judged")
    elif verdicts:
        reason = verdicts[0].reason or "it is silent"
        yield f"Could not tell whether {title} {worsened}. For {verdicts[0].host}, {reason}."
        return
    rest = [f"It had one that is over on {in_short(list(over))}."] * bool(over)
    rest += [f"Could not tell for {plural(untold, 'host')}."] * bool(untold)
    rest += [f"{plural(silent, 'more host is', 'more hosts are')} silent."] * bool(silent)
    if rest:
        yield " ".join(rest)


def _in_brief(facts: Facts, finding: Finding, zone: tzinfo) -> str:
    told = describe(finding, zone)
    return told.replace(facts.title, "it", 1) if subject(finding) == facts.title else told


def _of_ours(verdict: Verdict) -> str:
    if verdict.state == "well":
        return f"It has none on {verdict.host}."
    return f"Could not tell for {verdict.host}, because {verdict.reason or 'it is silent'}."


def _of_releases(facts: Facts, ours: str) -> Iterator[str]:
    """The changes of version that the reader's own host made, and then the clearest others."""

    def rank(effect: Effect) -> tuple[bool, bool]:
        hosts = {upgrade.host for upgrade, _ in effect.hosts}
        return ours not in hosts, not releases.is_clear(effect.as_row())

    for effect in sorted(facts.effects, key=rank)[:_MAX_DESCRIBED]:
        own = (
            f" On {upgrade.host} it went from {readable(shift.before, 's')} "
            f"to {readable(shift.after, 's')}."
            for upgrade, shift in effect.hosts
            if upgrade.host == ours or len(effect.hosts) == 1
        )
        yield releases.describe(effect.as_row(), "it") + "".join(own)


def _of_hosts(rows: Sequence[Row], ours: str) -> str:
    if len(rows) == 1:
        median = readable(rows[0]["p50"], rows[0]["unit"])
        return f"Its median is {median} on {rows[0]['host']}. There is no other host to compare."
    compared = [row for row in rows if row["count"] >= _MIN_RECORDS and row["ratio"] is not None]
    if len(compared) < 2:
        return "Could not tell how hosts compare: too few have enough records above zero."
    high = [row for row in compared if row["ratio"] >= _STANDS_OUT]
    high.sort(key=lambda row: row["host"] != ours)
    if high:
        listed = in_short([f"{row['host']} ({times(row['ratio'])})" for row in high])
        return f"Over the whole period, it is far above the median host's on {listed}."
    low, top = (readable(row["p50"], row["unit"]) for row in (compared[-1], compared[0]))
    return f"Over the whole period, the hosts' medians lie between {low} and {top}."


def _unjudged(facts: Facts) -> Iterator[str]:
    """What the detector leaves out of a metric, because it is the jobs' own time."""
    metric = facts.metric
    if metric.role == "stage":
        *stages, last = (stage for _, stage in metric.but)
        names = f"{', '.join(stages)} and {last}"
        yield f"The stages {names} are not judged: they hold the jobs' own time."
    elif (metric.role, metric.unit) == ("job", "s"):
        yield f"Could not tell whether {facts.title} slowed: it holds the jobs' own time."
