"""What a receiver has yet to be told: how the record of incidents differs from its entries."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

from perflog.internal.diagnoses.table import Severity
from perfstore.findings.causes import Incident, incidents
from perfstore.findings.history import DAY, HOUR, MINUTE
from perfstore.findings.model import is_worse
from perfstore.findings.paragraphs import headline
from perfstore.incidents.decisions import with_mutes
from perfstore.incidents.service import Incidents
from perfstore.notifying.ledger import Knowledge, Lapse

#: After the store has been away, hosts get this long to upload before their silence is told.
_RETURN_SECONDS = 20 * MINUTE
#: An incident that has been milder for this long is news again if it gets worse. One that has come
#: back before is told to have ended only after as long.
_EASED_SECONDS = 2 * HOUR
_MAX_SUBJECTS = 10


class News(NamedTuple):
    id: str
    entry: Knowledge
    #: `passed` is an incident that began and ended while its receiver could not be reached.
    #: `eased` is one that lasts only as a notice, which may be for ever.
    what: Literal["opened", "worse", "eased", "ended", "passed"]
    #: `None` if a record that was made again no longer has it.
    incident: Incident | None
    #: Why it no longer alerts: `eased`, or as its last event says.
    how: str | None = None

    @property
    def severity(self) -> Severity | None:
        """`None` if it no longer alerts."""
        return (
            self.incident.severity if self.incident and self.what in ("opened", "worse") else None
        )

    @property
    def trouble(self) -> str:
        """What it has in common with the same trouble on other hosts."""
        head = self.incident and self.incident.head
        return head.diagnosis or f"{head.metric} {head.kind}" if head else "incidents"


class Survey:
    """The record as it stands. It judges no host, since one may be in the midst of uploading."""

    def __init__(self, service: Incidents, now: datetime) -> None:
        self._record, self._now = service.record, now
        self._decisions = service.decisions.by_host()
        self.revisions = service.store.revisions()
        self._dossiers = self._record.dossiers(self.revisions)
        self.hosts = {host: dossier.progress for host, dossier in self._dossiers.items()}
        self._lasting = {
            id: incident
            for id, incident in self._since(now.timestamp(), *self.hosts)
            if not incident.ended
        }

    def news(self, entries: dict[str, Knowledge], resumed: float) -> list[News]:
        """Bring a receiver's entries up to date, and return what it may be told now."""
        found = [each for id in entries.keys() - self._lasting if (each := self._end(id, entries))]
        for id, incident in self._lasting.items():
            if id not in entries:
                entries[id] = _entry(incident)
                if incident.head.kind == "silent":
                    entries[id].not_before = resumed + _RETURN_SECONDS
            entry = entries[id]
            if (news := self._change(id, entry, incident)) and not self._is_held(entry, incident):
                found.append(news)
        due = {each.id for each in found}
        for id, entry in entries.items():
            entry.due = (entry.due or self._now.timestamp()) if id in due else None
        return found

    def lapses(self, now: float) -> dict[str, Lapse]:
        """The hosts whose latest records have not been judged, but for the retired."""
        found = {}
        for host, dossier in self._dossiers.items():
            if dossier.progress.revision != self.revisions[host]:
                why = "judging it fails or hangs, and perfstore's log says why"
                found[host] = Lapse(now, why, dossier.version)
            if dossier.coverage.fault and not dossier.progress.is_retired:
                found[host] = Lapse(now, dossier.coverage.fault)
        return found

    def is_in_downtime(self, host: str) -> bool:
        mutes = [each.until for each in self._decisions.get(host, ()) if not each.incident]
        return any(until and until > self._now for until in mutes[-1:])

    def _change(self, id: str, entry: Knowledge, incident: Incident) -> News | None:
        """The news on an incident that lasts."""
        now = self._now.timestamp()
        entry.eased = (entry.eased or now) if is_worse(entry.known, incident.severity) else None
        if entry.eased and now - entry.eased >= _EASED_SECONDS:
            if incident.severity == "notice":
                return News(id, entry, "eased", incident, "eased")
            entry.known = incident.severity
        if is_worse(incident.severity, entry.known):
            return News(id, entry, "opened" if entry.known == "notice" else "worse", incident)
        return None

    def _is_held(self, entry: Knowledge, incident: Incident) -> bool:
        if incident.head.muted or self._now.timestamp() < entry.not_before:
            return True
        # Old records, as from an import or half a backlog, do not tell how their host is now.
        host = self.hosts[incident.host]
        if incident.head.kind == "silent":
            return host.uploaded + host.clock_offset - incident.onset.timestamp() > DAY
        return host.is_silent and not entry.is_owed

    def _end(self, id: str, entries: dict[str, Knowledge]) -> News | None:
        """The news on an entry that is not among the lasting. If there is none, the entry goes."""
        entry = entries[id]
        if entry.host in self.hosts and self.hosts[entry.host].revision is None:
            return None  # The record is being made again, and has yet to reach this host.
        if not self._record.host_of(id) and (twin := self._twin(entry, entries)):
            entries[twin] = entries.pop(id)
            id = twin
        findings = [track.shown for track in self._record.incident(id)]
        incident = Incident.of(findings) if findings else None
        if incident and not incident.ended:
            return None
        events = self._record.events_of(id)
        how = events[-1].how if events else None
        has_relapsed = how == "recovered" and sum(each.what == "opened" for each in events) > 1
        if has_relapsed and incident and incident.ended:
            quiet = self._now - min(incident.ended, events[-1].time)
            if quiet.total_seconds() < _EASED_SECONDS:
                return None
        as_lasting = [replace(each, ended=None) for each in findings]
        mutes = with_mutes(as_lasting, self._decisions.get(entry.host, ()), self._now)
        is_muted = any(each.muted for each in mutes)
        if not is_muted and (entry.is_told or (entry.is_owed and incident)):
            return News(id, entry, "ended" if entry.is_told else "passed", incident, how)
        del entries[id]
        return None

    def _twin(self, entry: Knowledge, entries: dict[str, Knowledge]) -> str | None:
        """The id of the same incident in a record that was made again."""
        twins = (
            (incident.onset, id)
            for id, incident in self._since(entry.onset, entry.host)
            if id not in entries and set(entry.subjects) & set(_subjects(incident))
        )
        return min(twins, default=(None, None))[1]

    def _since(self, time: float, *hosts: str) -> Iterator[tuple[str, Incident]]:
        for host, found in self._record.findings(hosts, time, math.inf, evidence=False).items():
            for incident in incidents(with_mutes(found, self._decisions.get(host, ()), self._now)):
                yield incident.head.incident or "", incident


def _entry(incident: Incident) -> Knowledge:
    return Knowledge(
        incident.host, incident.onset.timestamp(), _subjects(incident), headline(incident)
    )


def _subjects(incident: Incident) -> list[str]:
    return [json.dumps(finding.subject) for finding in incident.findings[:_MAX_SUBJECTS]]
