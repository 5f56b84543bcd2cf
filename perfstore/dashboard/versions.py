"""The ARC version that every page gives a host."""

from __future__ import annotations

from perfstore.dashboard.question import Question


def versions_at_the_end(question: Question, hosts: list[str] | None = None) -> dict[str, str]:
    """What each host ran when the period ended. Its first known version goes back for ever."""
    until = question.period.until
    return {
        host: next((each for each in reversed(history) if each.since < until), history[0]).name
        for host, history in question.store.versions(hosts).items()
        if history
    }
