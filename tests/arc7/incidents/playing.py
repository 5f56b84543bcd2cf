"""Uploads records to a store whose clock follows them, and notes each incident that alerts."""

import io
import itertools
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from perflog.internal.records.line import format_record
from perfstore.archive import Origin
from perfstore.findings import Incident
from perfstore.incidents.service import Incidents
from perfstore.index import Selection
from perfstore.store import Store
from tests.interop.rigs.sandbox import HOST

UPLOAD_SECONDS = 600


@dataclass
class Alert:
    """An incident that was a warning or worse at some upload."""

    #: As it stood after each upload at which it alerted, and at the end of the run.
    told: dict[datetime, Incident]
    final: Incident

    @property
    def noticed(self):
        return min(self.told)

    @property
    def over(self):
        """When it ended, or else since when only notices are left of it, which wake no one."""
        is_eased = not any(finding.alerts for finding in self.final.findings)
        return self.final.ended or (max(self.told) if is_eased else None)

    def told_until(self, time):
        """At least the first. After a repair, a symptom that has yet to end heads the incident."""
        return [each for now, each in self.told.items() if now <= max(time, self.noticed)]


def alerts_of(records, begin):
    """The records from before `begin` come in one upload, and the rest as a host sends them."""
    now, alerts = begin, {}

    def upload_time(record):
        turn = record.time.timestamp() // UPLOAD_SECONDS + 1
        return max(begin, datetime.fromtimestamp(turn * UPLOAD_SECONDS, UTC))

    with (
        tempfile.TemporaryDirectory() as home,
        Store(Path(home, "data"), clock=lambda: now) as store,
        Incidents(store) as kept,
    ):
        store.catch_up()
        for now, upload in itertools.groupby(records, upload_time):
            lines = io.BytesIO(b"".join(map(format_record, upload)))
            store.accept(Origin(HOST, (HOST,), "", "", now.isoformat()), lines, None)
            for incident in kept.report(Selection(None, records[0].time, None), HOST).incidents:
                name = incident.head.incident
                if any(finding.alerts for finding in incident.findings):
                    alerts.setdefault(name, Alert({}, incident)).told[now] = incident
                if name in alerts:
                    alerts[name].final = incident
    return sorted(alerts.values(), key=lambda alert: alert.noticed)
