"""The two requests that change something: to mute an incident, and to accept one."""

from __future__ import annotations

from datetime import timedelta

from perflog.internal.errors import UsageError
from perfstore.incidents.decisions import Decision
from perfstore.questions.answer import Answer
from perfstore.questions.view import View


def mute(
    view: View,
    incident: str | None = None,
    host: str | None = None,
    duration: timedelta | None = None,
    note: str | None = None,
) -> Answer:
    if duration is None:
        raise UsageError("say for how long to mute, as in 2h; 0 ends a mute")
    if incident and not host:
        return _answer(view.decider().mute(incident, duration, note))
    if host and not incident:
        return _answer(view.decider().mute_host(host, duration, note))
    raise UsageError("name either an incident or a host to mute")


def accept(view: View, incident: str | None = None, note: str | None = None) -> Answer:
    if not incident:
        raise UsageError("name the incident to accept")
    return _answer(view.decider().accept(incident, note))


def _answer(decision: Decision) -> Answer:
    return Answer([decision.as_row()], since=decision.time)
