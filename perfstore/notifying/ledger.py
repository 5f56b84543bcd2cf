"""What each receiver knows. It is kept beside people's decisions, since nothing can derive it."""

from __future__ import annotations

import errno
import json
import logging
import os
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path

from perflog.internal.diagnoses.table import Severity
from perflog.internal.errors import PerflogError, describe, newer_format
from perflog.internal.files.durable import write_durably

_log = logging.getLogger(__name__)

FORMAT = 1
#: The file ends in this many spaces, so that it can be written in place when the disk is full.
_SPARE_BYTES = 16 << 10
#: A receiver that is listed again within this time goes on where it was.
_FORGET_SECONDS = 7 * 86400


@dataclass
class Knowledge:
    """One incident, as one receiver knows it. Times are seconds since 1970."""

    host: str
    onset: float
    #: Its findings' subjects, by which it is known in a record that gives it another id.
    subjects: list[str]
    headline: str
    #: The worst severity that needs no message, and since when the incident has been milder.
    known: Severity = "notice"
    eased: float | None = None
    is_told: bool = False
    #: Whether a message on it was begun. It is then told even if it ends before one gets through.
    is_owed: bool = False
    #: Since when there is something to tell, and before when that may not be told.
    due: float | None = None
    not_before: float = 0


@dataclass
class Account:
    """One receiver's part of the ledger."""

    #: When the receiver was last among those listed.
    listed: float
    #: By incident.
    entries: dict[str, Knowledge] = field(default_factory=dict)
    last_sent: float = 0
    #: Since when it fails, why, and when it is tried again.
    failing_since: float | None = None
    failure: str | None = None
    retry: float = 0
    #: Whether it has been told that `perfstore refresh` fails.
    knows_of_failed_runs: bool = False
    #: The hosts of which it has been told that they cannot be judged.
    lapses: list[str] = field(default_factory=list)


@dataclass
class Lapse:
    """A host whose latest records are not judged."""

    since: float
    why: str
    #: Its dossier's version, if it is only behind. A host that is often behind but gets on is well.
    version: int | None = None


@dataclass
class State:
    #: By a digest of each receiver's address.
    accounts: dict[str, Account] = field(default_factory=dict)
    #: About when the incidents were last looked at, and when that began again after a pause.
    looked: float = 0
    resumed: float = 0
    #: How many runs of `perfstore refresh` in a row have not finished, and the last one's error.
    failed_runs: int = 0
    run_error: str | None = None
    #: By host.
    lapses: dict[str, Lapse] = field(default_factory=dict)

    def open_accounts(self, keys: Collection[str], now: float) -> None:
        """One that replaces a failing receiver, as when a password is mended, takes its account."""
        latest = max((each.listed for each in self.accounts.values()), default=0)
        failing = (k for k, each in self.accounts.items() if each.failure and each.listed == latest)
        gone = [key for key in failing if key not in keys]
        for key in keys:
            if key not in self.accounts:
                self.accounts[key] = self.accounts.pop(gone.pop(0)) if gone else Account(now)
                self.accounts[key].retry = 0
        self.accounts = {
            key: each
            for key, each in self.accounts.items()
            if key in keys or now - each.listed < _FORGET_SECONDS
        }
        for key in keys:
            self.accounts[key].listed = now


class Ledger:
    def __init__(self, directory: Path) -> None:
        self.path = directory / "notified.json"
        self.state, self._saved = State(), b""
        try:
            self.state = self._parse(self.path.read_bytes())
            self._saved = self._content()
        except FileNotFoundError:
            pass
        except OSError as error:
            raise PerflogError(f"cannot read what has been told: {describe(error)}") from error
        except (ValueError, LookupError, TypeError, AttributeError):
            _log.error("%s is damaged, so every receiver begins anew", self.path)

    def save(self) -> None:
        if (content := self._content()) == self._saved:
            return
        try:
            self._write(content)
        except OSError as error:
            raise PerflogError(f"cannot note what has been told: {describe(error)}") from error
        self._saved = content

    def _content(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self.state)}).encode()

    def _write(self, content: bytes) -> None:
        try:
            write_durably(self.path, content + b" " * _SPARE_BYTES, for_owner=True)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not self.path.exists():
                raise
            with open(os.open(self.path, os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:
                if len(content) > (size := os.fstat(file.fileno()).st_size):
                    raise
                file.write(content.ljust(size))
                file.flush()
                os.fsync(file.fileno())

    def _parse(self, content: bytes) -> State:
        fields = json.loads(content)
        if (version := fields.pop("format")) != FORMAT:
            raise newer_format(self.path, version)
        for key, account in fields["accounts"].items():
            account["entries"] = {id: Knowledge(**each) for id, each in account["entries"].items()}
            fields["accounts"][key] = Account(**account)
        fields["lapses"] = {host: Lapse(**each) for host, each in fields.get("lapses", {}).items()}
        return State(**fields)
