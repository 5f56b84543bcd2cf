"""How long news waits, so that trouble on many hosts makes one message.

Hosts upload a quarter of an hour apart, so the store learns of one fault host by host. News waits
until every other host has been heard from. A critical incident that no other host shares waits
less, and a store with one host never waits.
"""

from __future__ import annotations

from collections.abc import Sequence

from perfstore.findings.history import MINUTE
from perfstore.notifying.news import News, Survey

#: Every host that is at work uploads and is judged within this time. No news waits for longer.
_CYCLE_SECONDS = 20 * MINUTE
_LONE_CRITICAL_SECONDS = 5 * MINUTE
#: Uploads this close together are one burst, which may not be over yet.
_BURST_SECONDS = MINUTE


def is_ripe(news: Sequence[News], survey: Survey, last_sent: float, now: float) -> bool:
    """Whether any of the news has waited enough. All of it is then sent."""
    return any(_has_waited(each, news, survey, last_sent, now) for each in news)


def _has_waited(
    one: News, news: Sequence[News], survey: Survey, last_sent: float, now: float
) -> bool:
    due = one.entry.due or now
    others = {host: each for host, each in survey.hosts.items() if host != one.entry.host}
    # A time in the future means that the clock has been set back.
    if not others or one.entry.is_owed or not 0 <= now - due < _CYCLE_SECONDS:
        return True
    if now - due < _BURST_SECONDS:
        return False
    awaited = [
        each
        for host, each in others.items()
        if each.revision != survey.revisions[host]
        or (not each.is_silent and each.uploaded < due - 2 * _BURST_SECONDS)
    ]
    if not awaited:
        return True
    is_shared = any(
        each.severity and each.trouble == one.trouble and each.entry.host in others for each in news
    )
    if one.trouble == "host-silent":
        is_shared |= any(now - each.uploaded > _CYCLE_SECONDS for each in awaited)
    # Soon after a message, this may be the next host with the same trouble.
    is_lone = not is_shared and now - last_sent >= _CYCLE_SECONDS
    return one.severity == "critical" and is_lone and now - due >= _LONE_CRITICAL_SECONDS
