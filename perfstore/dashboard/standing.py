"""How a host stands, in the one word and colour that every page gives it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, get_args

from perflog.internal.query.algebra import EVERYTHING
from perflog.internal.query.filter import comparisons
from perfstore.dashboard.question import Question
from perfstore.findings import Incident, Report, Verdict

#: Where an incident is listed. The first two need attention.
Place = Literal["critical", "warning", "muted", "over", "notice"]
State = Literal["critical", "warning", "could not tell", "muted", "over", "well"]

STATES: tuple[State, ...] = get_args(State)
#: The colours, as dashboard.css names them. All else is `plain`.
TONES = {"critical": "bad", "warning": "warn", "well": "good"}


def place_of(incident: Incident) -> Place:
    if incident.severity == "notice":
        return "notice"
    return "over" if incident.ended else "muted" if incident.head.muted else incident.severity


def by_place(incidents: Iterable[Incident]) -> dict[Place, list[Incident]]:
    """What lasts keeps its order, and what is over has the latest first."""
    found: dict[Place, list[Incident]] = {place: [] for place in get_args(Place)}
    for incident in incidents:
        found[place_of(incident)].append(incident)
    found["over"].sort(key=lambda each: each.ended or each.onset, reverse=True)
    return found


def state_of(verdict: Verdict) -> State:
    """A notice leaves a host well. One that could not be judged is never well."""
    states = {*map(place_of, verdict.incidents), "could not tell" if verdict.reason else "well"}
    return next(state for state in STATES if state in states)


def report(question: Question, hosts: list[str] | None = None, host: str | None = None) -> Report:
    """The verdicts under the page's filter, which never makes a host look better than it is."""
    filtered = question.report(hosts, host)
    if all(term.name == "host" for term in comparisons(question.where or EVERYTHING)):
        return filtered
    whole = {each.host: each for each in question.report(hosts, host, is_whole=True).verdicts}

    def no_better(verdict: Verdict) -> Verdict:
        own = whole.get(verdict.host, verdict)
        if verdict.reason or STATES.index(state_of(own)) >= STATES.index(state_of(verdict)):
            return verdict
        return replace(verdict, reason=own.reason or "it has a finding that the filter leaves out")

    return replace(filtered, verdicts=list(map(no_better, filtered.verdicts)))
