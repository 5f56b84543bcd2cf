"""The incident page: what is wrong, and what should I do?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from heapq import nsmallest
from typing import Any, NamedTuple

from perflog.internal.query.algebra import is_
from perflog.internal.query.printer import typed
from perflog.internal.records.record import format_time
from perflog.internal.words import in_short
from perfstore.dashboard import evidence, jobs
from perfstore.dashboard.charts import mark
from perfstore.dashboard.question import Question
from perfstore.findings import Incident
from perfstore.findings.diagnosis import case_of
from perfstore.incidents.deciding import MAX_NOTE_CHARS
from perfstore.incidents.decisions import Decision
from perfstore.incidents.service import Story
from perfstore.jobs.fields import FIELDS
from perfstore.query.scope import Scope

_MAX_CHARTED, _MAX_FINDINGS = 8, 50
_MAX_CHANGES, _MAX_MARKS = 20, 4
_MAX_CHANGE_RECORDS = 2000
_MAX_HISTORY = 100
#: A change that was made this long before the onset may still be to blame.
_BEFORE = timedelta(days=1)
#: For each kind of `hostchange`, its label on a chart and its sentence.
_CHANGES = {
    "config": ("arc.conf", "arc.conf was edited"),
    "reboot": ("reboot", "The host was rebooted"),
    "restart": ("restart", "A-REX was started"),
}
_ENDINGS = {
    "recovered": "The store saw that it had recovered.",
    "accepted": "It ended, because it was accepted.",
    "removed": "It ended when arc.conf no longer had what it was about.",
    "withdrawn": "It was withdrawn, because later records disproved it.",
}


class HostChange(NamedTuple):
    time: datetime
    label: str
    text: str


class HistoryLine(NamedTuple):
    """A line of the history, which has either a sentence or someone's decision."""

    time: datetime
    text: str = ""
    decision: Decision | None = None


def page(question: Question) -> dict[str, Any]:
    id = question.required("id", "an incident's id").strip("[]().,").lower()
    story = question.store.story(id)
    if not story:
        return {"id": id, "incident": None}
    incident = story.incident
    is_asked = question.text("since") or question.text("until")
    asked = question.period if is_asked else evidence.own_period(question, incident)
    question.period = period = evidence.with_onset(asked, incident)

    def distance(change: HostChange) -> timedelta:
        return abs(change.time - incident.onset)

    changes = list(_changes(question, incident))
    marks = [mark(each.time, each.label) for each in nsmallest(_MAX_MARKS, changes, key=distance)]
    history = sorted(_history(story), key=lambda entry: entry.time)
    cost = case.cost if (case := case_of(incident.head)) else ""
    return {
        "id": id,
        "incident": incident,
        "cost": cost,
        "advice": (incident.head.advice or "").removeprefix(cost),
        "focus": incident.onset,
        "is_widened": period != asked,
        "others": incident.findings[1:_MAX_FINDINGS],
        "charts": evidence.charts(question, incident.findings[:_MAX_CHARTED], period, marks),
        "changes": sorted(nsmallest(_MAX_CHANGES, changes, key=distance)),
        "all_changes": len(changes),
        **_jobs(question, incident),
        "history": history[-_MAX_HISTORY:],
        "is_host_muted": _is_host_muted(story, question.now),
        "is_outage": bool(question.store.decider().outage(incident)),
        "max_note": MAX_NOTE_CHARS,
    }


def _changes(question: Question, incident: Incident) -> Iterator[HostChange]:
    """Upgrades, edits, reboots and restarts, from a day before the onset until the end."""
    since, until = incident.onset - _BEFORE, incident.ended or question.now
    for each in question.store.versions([incident.host]).get(incident.host, [])[1:]:
        if since <= each.since <= until:
            yield HostChange(each.since, each.name, f"The version became {each.name[:80]}.")
    own = Scope(question.store, since, until, hosts=[incident.host]).where(
        is_("system", "sysinfo"), is_("metric", "hostchange")
    )
    options = defaultdict(list)  # One edit has a record for each option.
    for record in own.records(_MAX_CHANGE_RECORDS):
        options[record.time, record.params.get("kind")].append(record.params.get("scope", "")[:80])
    for (time, kind), names in options.items():
        if kind in _CHANGES:
            label, text = _CHANGES[kind]
            yield HostChange(
                time, label, f"{text}: {in_short(names)}." if any(names) else f"{text}."
            )


def _jobs(question: Question, incident: Incident) -> dict[str, Any]:
    """The jobs that its head's parameters select while it lasted, or else all of the host's."""
    head = incident.head
    values = {key: text for key, text in head.params.items() if key in FIELDS}
    if head.kind == "failing" and "storage" in values:
        values["failedstorage"] = values.pop("storage")
    elif head.kind == "failing" and head.metric == "jobturnaround":
        values["state"] = "failed"
    elif head.ended:  # Jobs are listed as they stand now, and these have moved on.
        values.pop("state", None)
    elif head.kind == "standstill":
        values["batchstate"] = "pending"
    # The last of its jobs may have ended in the very second in which it did.
    until = incident.ended and format_time(incident.ended + timedelta(seconds=1))
    asked = {
        "since": format_time(min(incident.onset, question.now - timedelta(minutes=1))),
        "until": until or "",
        "where": " and ".join(typed(key, text[:255]) for key, text in values.items()),
        "tz": question.text("tz"),
    }
    listing = Question("/jobs", asked)
    listing.store = question.store
    return {"jobs": jobs.of_a_host(listing, incident.host), "listing": listing}


def _history(story: Story) -> Iterator[HistoryLine]:
    incident = story.incident
    yield HistoryLine(incident.onset, "It began.")
    if incident.ended and story.events[-1].how == "recovered":
        yield HistoryLine(incident.ended, "It was over.")
    for each in story.decisions:
        yield HistoryLine(each.time, decision=each)
    for number, event in enumerate(story.events):
        if event.what == "opened":
            opening = "It came back" if number else "The store noticed it"
            yield HistoryLine(event.time, f"{opening}, with the severity {event.severity}.")
        elif event.what == "worse":
            yield HistoryLine(event.time, f"Its severity rose to {event.severity}.")
        elif not (event.is_history and event.how == "recovered"):
            yield HistoryLine(event.time, _ENDINGS[event.how or "recovered"])


def _is_host_muted(story: Story, now: datetime) -> bool:
    ends = [each.until for each in story.decisions if not each.incident]
    return bool(ends and ends[-1] and ends[-1] > now)
