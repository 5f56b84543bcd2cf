"""`mute` and `accept`: what a caller may decide, and on which hosts."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

from perflog.internal.errors import UsageError
from perfstore.findings import Finding, Incident
from perfstore.incidents.decisions import Decision
from perfstore.incidents.service import Incidents, Story
from perfstore.incidents.track import is_outage
from perfstore.index import Selection

_log = logging.getLogger(__name__)

MAX_NOTE_CHARS = 500
MAX_MUTE = timedelta(days=366)
#: Decisions are kept for good, so a site must not be able to fill the disk with them.
_MAX_DECISIONS_IN_DAY = 200
#: A vital sign with no reading for this long is no longer sampled, so only an accept can end it.
_UNSAMPLED_SECONDS = 3600


@dataclass(frozen=True)
class Decider:
    """Someone who may decide for `hosts`, or for all with `None`. Others are as if unknown."""

    incidents: Incidents
    name: str
    hosts: Collection[str] | None

    def mute(self, id: str, duration: timedelta, note: str | None) -> Decision:
        """A duration of 0 ends the mute."""
        incident = self._story(id).incident
        if incident.ended and duration:
            raise UsageError(f"incident {id} has ended, so there is nothing to mute")
        return self._keep(self._on(incident, "mute", note), duration)

    def mute_host(self, host: str, duration: timedelta, note: str | None) -> Decision:
        """Mute what is wrong on a host unless it gets worse, and all that goes wrong meanwhile."""
        store, host = self.incidents.store, host.lower()
        if host not in store.revisions() or not (self.hosts is None or host in self.hosts):
            raise UsageError(
                f"no host that you may see is called {host[:80]}; 'perfstore hosts' lists them"
            )
        lasting = [f for f in self.incidents.report(Selection(), host).findings if f.lasting]
        decision = Decision("mute", store.archive.clock(), self.name, host, note, findings=lasting)
        return self._keep(decision, duration)

    def accept(self, id: str, note: str | None) -> Decision:
        """End an incident as it stands. To repeat that changes nothing."""
        incident, _, decisions = self._story(id)
        if not incident.ended:
            if outage := self.outage(incident):
                raise UsageError(
                    f"incident {incident.head.incident} cannot be accepted while its "
                    f"{outage.diagnosis} is critical; it ends when that is mended, and you can "
                    "mute it until then"
                )
            decision = self._keep(self._on(incident, "accept", note))
            self._story(id)  # The incident ends now, and not only when someone next asks.
            return decision
        for earlier in (each for each in reversed(decisions) if each.action == "accept"):
            return earlier
        raise UsageError(f"incident {id} has ended, so there is nothing to accept")

    def outage(self, incident: Incident) -> Finding | None:
        """The finding that keeps an incident from being accepted, if it has one."""
        for track in self.incidents.record.incident(incident.head.incident or ""):
            if is_outage(track.shown) and track.seen - track.wrong_at < _UNSAMPLED_SECONDS:
                return track.finding
        return None

    def _story(self, id: str) -> Story:
        if story := self.incidents.story(id.strip(" []").lower(), self.hosts):
            return story
        raise UsageError(
            f"no incident that you may see has the id {id[:40]}; 'perfstore findings' lists them"
        )

    def _on(
        self, incident: Incident, action: Literal["mute", "accept"], note: str | None
    ) -> Decision:
        return Decision(
            *(action, self.incidents.store.archive.clock(), self.name, incident.host, note),
            incident=incident.head.incident,
            severity=incident.severity,
            findings=[finding for finding in incident.findings if finding.lasting],
            through=self.incidents.end_of_records(incident.host),
        )

    def _keep(self, decision: Decision, duration: timedelta | None = None) -> Decision:
        if len(decision.note or "") > MAX_NOTE_CHARS:
            raise UsageError(f"a note may have at most {MAX_NOTE_CHARS} characters")
        if duration is not None:
            if duration > MAX_MUTE:
                raise UsageError(f"a mute may last at most {MAX_MUTE.days} days")
            decision = replace(decision, until=decision.time + duration)
        earlier = self.incidents.decisions.by_host().get(decision.host, ())
        today = [each for each in earlier if decision.time - each.time < timedelta(days=1)]
        if self.hosts is not None and len(today) >= _MAX_DECISIONS_IN_DAY:
            raise UsageError(f"a site may make at most {_MAX_DECISIONS_IN_DAY} decisions in a day")
        self.incidents.decisions.add(decision)
        what = f"incident {decision.incident} on " if decision.incident else ""
        until = f" until {decision.as_row()['until']}" if decision.until else ""
        note = f": {decision.note!r}" if decision.note else ""
        done = "muted" if decision.action == "mute" else "accepted"
        _log.info("%r %s %s%s%s%s", self.name, done, what, decision.host, until, note)
        return decision
