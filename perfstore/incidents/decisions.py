"""What people have muted and accepted. It is users' data, which nothing can derive again.

The file has a line of JSON for each decision, and is only ever appended to. So any tool can copy
it while it is in use. A decision names its findings as well as its incident's id, and thereby
still applies to a record that has been made again from the archive.
"""

from __future__ import annotations

import fcntl
import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from perflog.internal.diagnoses.table import Severity
from perflog.internal.errors import PerflogError, describe, newer_format
from perflog.internal.files.durable import sync_directory
from perflog.internal.query.summary import Row
from perflog.internal.records.record import format_time, parse_time
from perfstore.findings.causes import Incident, incidents
from perfstore.findings.model import Finding, is_worse
from perfstore.incidents.track import covers

_log = logging.getLogger(__name__)

FORMAT = 1
_SAME_ONSET = timedelta(hours=1)
_KEPT = ("kind", "system", "metric", "params", "severity")


@dataclass(frozen=True)
class Decision:
    action: Literal["mute", "accept"]
    time: datetime
    #: The subject of the caller's certificate, or the name of a local user.
    by: str
    host: str
    note: str | None = None
    #: When a mute ends.
    until: datetime | None = None
    #: The incident, with its severity and lasting findings at the time. A host's mute has only
    #: findings, which are all that then lasted on the host.
    incident: str | None = None
    severity: Severity | None = None
    findings: Sequence[Finding] = ()
    #: The end of the host's records at the time, in seconds since 1970 on the host's clock.
    through: int = 0

    def names(self, finding: Finding) -> bool:
        """Whether it is about this finding, which another record may date a little differently."""
        return any(
            covers(each, finding) and abs(each.onset - finding.onset) <= _SAME_ONSET
            for each in self.findings
        )

    def is_exceeded_by(self, finding: Finding) -> bool:
        """Whether it is one of the decision's findings, and has got worse since."""
        return finding.lasting and any(
            covers(each, finding)
            and finding.onset <= each.onset + _SAME_ONSET
            and is_worse(finding.severity or "warning", each.severity or "critical")
            for each in self.findings
        )

    def bears_on(self, incident: Incident) -> bool:
        if self.incident or not self.until:
            return self.incident == incident.head.incident or any(
                map(self.names, incident.findings)
            )
        return incident.onset <= self.until and self.time <= (incident.ended or self.time)

    def as_row(self) -> Row:
        """The decision's JSON form, as answers give it."""
        return {
            "action": self.action,
            "host": self.host,
            "incident": self.incident,
            "time": format_time(self.time),
            "until": self.until and format_time(self.until),
            "by": self.by,
            "note": self.note,
        }

    def as_line(self) -> bytes:
        findings = [
            {"onset": format_time(each.onset), **{name: getattr(each, name) for name in _KEPT}}
            for each in self.findings
        ]
        rest = {"severity": self.severity, "findings": findings, "through": self.through}
        return json.dumps({"format": FORMAT, **self.as_row(), **rest}).encode() + b"\n"

    @classmethod
    def from_fields(cls, fields: Row) -> Decision:
        findings = [
            Finding(fields["host"], **{**each, "onset": parse_time(each["onset"])})
            for each in fields["findings"]
        ]
        times = {name: fields[name] and parse_time(fields[name]) for name in ("time", "until")}
        return cls(**{**fields, **times, "findings": findings})


def with_mutes(
    findings: Iterable[Finding], decisions: Sequence[Decision], now: datetime
) -> list[Finding]:
    """One host's findings, with until when each that lasts is muted."""
    mutes = [each for each in decisions if each.action == "mute"]
    if not mutes:
        return list(findings)
    downtime = [each for each in mutes if not each.incident][-1:]
    found: list[Finding] = []
    for incident in incidents(findings):
        # The last mute of the incident stands, and so does the last of its host.
        own = [each for each in mutes if each.incident and each.bears_on(incident)][-1:]
        own = [each for each in own if not is_worse(incident.severity, each.severity or "critical")]
        # Trouble that begins in a downtime is expected. Older trouble that gets worse is not.
        own += [each for each in downtime if not any(map(each.is_exceeded_by, incident.findings))]
        ends = (each.until for each in own if each.until and each.until > now)
        until = max(ends, default=None)
        found += (
            replace(each, muted=until) if each.lasting else each for each in incident.findings
        )
    return found


class Decisions:
    """The decisions in a directory. Threads and processes may share them."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / "decisions.jsonl"
        self._read: tuple[object, dict[str, list[Decision]]] = None, {}

    def by_host(self) -> dict[str, list[Decision]]:
        """Each host's decisions, oldest first."""
        try:
            status = self.path.stat()
            stamp = status.st_ino, status.st_size, status.st_mtime_ns
            if self._read[0] != stamp:
                # With --local, root reads this in a directory that A-REX's user may own.
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                with open(os.open(self.path, flags), "rb") as file:
                    self._read = stamp, self._parse(file.read(status.st_size) or b"")
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise PerflogError(f"mutes and accepts cannot be read: {describe(error)}") from error
        return self._read[1]

    def add(self, decision: Decision) -> None:
        """The decision is on disk when this returns."""
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
        try:
            with open(os.open(self.path, flags, 0o640), "ab") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                size = os.fstat(file.fileno()).st_size
                if not size:
                    self._hand_over(file.fileno())
                elif os.pread(file.fileno(), 1, size - 1) != b"\n":
                    file.write(b"\n")  # A kill or a full disk cut the last line short.
                file.write(decision.as_line())
                file.flush()
                os.fsync(file.fileno())
            sync_directory(self.path.parent)
        except OSError as error:
            raise PerflogError(f"the decision was not stored: {describe(error)}") from error

    def _hand_over(self, descriptor: int) -> None:
        """Whoever may read a host's perflog directory must read this too, even if root made it."""
        directory = self.path.parent.stat()
        os.fchmod(descriptor, 0o640 | directory.st_mode & 0o004)
        with suppress(PermissionError):
            os.fchown(descriptor, directory.st_uid, directory.st_gid)

    def _parse(self, content: bytes) -> dict[str, list[Decision]]:
        found = defaultdict(list)
        for number, line in enumerate(content.splitlines(), 1):
            try:
                fields = json.loads(line)
                if (version := fields.pop("format")) != FORMAT:
                    raise newer_format(self.path, version)
                found[fields["host"]].append(Decision.from_fields(fields))
            except (ValueError, LookupError, TypeError, AttributeError):
                _log.warning(
                    "line %d of %s is no whole decision, and is left out", number, self.path
                )
        return dict(found)
