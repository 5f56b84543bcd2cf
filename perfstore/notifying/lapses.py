"""Hosts that cannot be judged. No incident can be noticed there, so the quiet would mislead."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from perflog.internal.words import plural
from perfstore.findings.history import MINUTE
from perfstore.notifying.ledger import Lapse, State
from perfstore.notifying.message import Message, Sender

#: Stands for a host's name, when the record of incidents cannot be read at all.
EVERY_HOST = "every host"

#: A lapse is told once it has lasted through some uploads. Those of the other hosts are told with
#: it if they are at most one round of uploads younger.
_TOLD_SECONDS, _JOINED_SECONDS = 50 * MINUTE, 30 * MINUTE
_MAX_LISTED = 10


def follow(state: State, found: Mapping[str, Lapse]) -> None:
    """Make the ledger's lapses those just `found`. One that has not moved on keeps its start."""
    for host, lapse in found.items():
        if (old := state.lapses.get(host)) and old.version == lapse.version:
            lapse.since = old.since
    state.lapses = dict(found)


def news(
    state: State, known: list[str], muted: Collection[str], sender: Sender, now: float
) -> tuple[Message, list[str]] | None:
    """What to tell a receiver that knows of some hosts' lapses, and the hosts that it then knows.

    Hosts recover one by one, so only the end of the last lapse is told.
    """
    # While the store was away, it had no chance to judge.
    ages = {host: now - max(each.since, state.resumed) for host, each in state.lapses.items()}
    if any(age >= _TOLD_SECONDS and host not in (*known, *muted) for host, age in ages.items()):
        hosts = sorted(
            host for host, age in ages.items() if age >= _JOINED_SECONDS or host in known
        )
        where = hosts[0] if len(hosts) == 1 else plural(len(hosts), "host")
        lines = [f"{host}: {state.lapses[host].why}." for host in hosts[:_MAX_LISTED]]
        if rest := hosts[_MAX_LISTED:]:
            lines.append(f"And {len(rest)} more.")
        title = f"WARNING: {where}: Incidents may go unnoticed, because records are not judged."
        return Message(title, lines, [f"See more: {sender.command('findings')}"], "warning"), hosts
    if known and not ages.keys() & {*known, EVERY_HOST}:
        where = known[0] if len(known) == 1 else plural(len(known), "host")
        title = f"ENDED: {where}: Records are judged again."
        return Message(title, ["Incidents are noticed again."], (), "success"), []
    return None
