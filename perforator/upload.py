"""The upload protocol: a file goes as segments, each starting where the store's copy ends."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import requests

from perflog.internal.config.arcconf import OWN_BLOCK
from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, TryLaterError
from perflog.internal.net.certificates import host_name
from perflog.internal.net.credentials import SYSTEM_CA_DIR
from perflog.internal.net.https import Session, open_session, refusal
from perflog.internal.protocol import HOST_HEADER, MODIFIED_HEADER, OFFSET_HEADER, TIMEZONE_HEADER
from perflog.internal.times import host_zone_name
from perforator.backoff import Backoff, retry_after
from perforator.clock import clock_offset
from perforator.segments import EMPTY, LARGEST_CUT, Cutter, OutgoingSegment, digest_of
from perforator.spool import UnsendableError, new_name

#: A request may take this long, and as much longer as its body needs on a very slow link.
DEADLINE_SECONDS = 60.0
_SLOWEST_LINK = 32_000
_LARGE_BODY = 2**18
_MAX_REPLY = 2**20
_MAX_CONFLICTS = 3
#: The statuses that may be about the one file, and not about this host or the store.
_ABOUT_THE_FILE = (400, 409, 413, 414, 415, 422, 500)


class Progress(NamedTuple):
    """Where a file now ends at the store, and what the last request added to it."""

    end: int
    size: int = 0
    records: int = 0
    rejected: int = 0


class FileRefusedError(Exception):
    """The store did not take this file, and may well take the next."""

    def __init__(self, error: PerflogError) -> None:
        super().__init__(error)
        self.error = error


def connect(config: Config) -> Session:
    """A session with this host's credentials. The first request opens the connection."""
    ca_dir, is_any = ca_directory(config), _ca_policy(config) == "any"
    session = open_session(config.cert, config.key, ca_dir, system_cas=is_any, proxy=config.proxy)
    session.max_reply = _MAX_REPLY
    if name := host_name(config.hostname):
        session.headers[HOST_HEADER] = name
    return session


def ca_directory(config: Config) -> Path:
    """The directory of the CAs to trust, and of their CRLs."""
    policy = _ca_policy(config)
    if policy == "system" or (policy == "any" and not any(config.cert_dir.glob("*.[0-9]"))):
        return SYSTEM_CA_DIR
    return config.cert_dir


def _ca_policy(config: Config) -> str:
    """Whose CAs ARC trusts: the `grid`'s, the `system`'s, or `any`. `perflog_cert_dir` wins.

    ARC's endings, as in `system.nofile`, only say how the system keeps its CAs.
    """
    is_named = config.arc.value("perflog_cert_dir", OWN_BLOCK, "common")
    policy = None if is_named else config.arc.value("x509_cert_policy", "common")
    return (policy or "grid").partition(".")[0]


def store_refusal(response: requests.Response) -> PerflogError:
    """As `refusal`, for a route that every store has, so that 404 means a wrong address."""
    error = refusal(response)
    return PerflogError(f"{error}; check perflog_url") if response.status_code == 404 else error


class Uploader:
    def __init__(self, config: Config, session: Session, patience: float) -> None:
        self._url = config.url
        self._zone = config.timezone or host_zone_name()
        self._session = session
        self._backoff = Backoff(patience)
        self._aim = LARGEST_CUT
        #: The seconds of a `Retry-After` that this run could not wait out.
        self.pause = 0.0
        #: The last file of which the store has confirmed bytes, and up to where.
        self.confirmed: tuple[str, int] | None = None
        #: What the last receipt for new data had to tell the administrator.
        self.notice = ""
        #: How many seconds this host's clock is ahead of the store's, if a reply has told.
        self.clock_offset: float | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The certificate's host names, or else its subject."""
        certificate = self._session.context.certificate
        return certificate.host_names or (certificate.subject,)

    @property
    def host(self) -> str:
        """The name under which the store keeps this host's files."""
        return self.names[0]

    def try_upload(self) -> None:
        """Raise unless an upload gets through. Nothing is stored: it is empty, and out of place."""
        response = self._put(new_name("check"), EMPTY, 1, 0)
        if response.status_code != 409:
            raise store_refusal(response)

    def has_lost(self, name: str, end: int) -> bool:
        """Whether the store's copy of a file ends before `end`. An empty segment asks it."""
        while True:
            try:
                response = self._put(name, EMPTY, end, 0)
            except TryLaterError:
                if not self._backoff.wait():
                    raise
                continue
            if response.status_code in (200, 201):
                self._receipt(response, EMPTY, end)
                return False
            if response.status_code == 409:
                theirs = _count(_fields(response).get("end"))
                return theirs is not None and theirs < end
            try:
                self._wait_or_raise(response)
            except FileRefusedError:
                return False  # One file must not hold up the others.

    def send(
        self, name: str, source: BinaryIO, offset: int, modified: float, *, final: bool
    ) -> Iterator[Progress]:
        """Publish `source` from `offset`, where we believe that the store's copy ends."""
        aim, conflicts = self._aim, 0
        cutter = Cutter(source, final=final)
        while segment := cutter.cut(offset, aim):
            has_more = segment.size >= aim
            try:
                with cutter.preparing(offset + segment.size, aim) if has_more else nullcontext():
                    response = self._put(name, segment, offset, modified)
            except TryLaterError:
                if not self._backoff.wait():
                    raise
                # A server that refuses a large body may hang up before we can read its answer.
                if len(segment.body) > _LARGE_BODY:
                    aim = segment.size // 8
                continue
            status = response.status_code
            if status in (200, 201):
                progress, conflicts = self._receipt(response, segment, offset), 0
                self._backoff.reset()
            elif status == 409 and conflicts < _MAX_CONFLICTS:
                progress = Progress(_agreed_end(response, source))
                conflicts += 1
            elif status == 413 and aim > 1:
                aim = max(min(aim, segment.size) // 2, 1)
                continue
            else:
                self._wait_or_raise(response)
                continue
            offset = progress.end
            if offset:
                self.confirmed = name, offset
            yield progress
        self._aim = aim

    def _put(
        self, name: str, segment: OutgoingSegment, offset: int, modified: float
    ) -> requests.Response:
        headers = {
            "Content-Type": "application/zstd",
            OFFSET_HEADER: str(offset),
            TIMEZONE_HEADER: self._zone,
            MODIFIED_HEADER: f"{max(modified, 0):.6f}",
        }
        seconds = DEADLINE_SECONDS + len(segment.body) // _SLOWEST_LINK
        url = f"{self._url}/v1/perflogs/{name}"
        response = self._session.put(url, segment.body, headers=headers, timeout=seconds)
        if (ahead := clock_offset(response)) is not None:
            self.clock_offset = ahead
        return response

    def _wait_or_raise(self, response: requests.Response) -> None:
        error = store_refusal(response)
        if isinstance(error, TryLaterError):
            pause = retry_after(response.headers.get("Retry-After"))
            if self._backoff.wait(pause):
                return
            self.pause = pause
        if response.status_code in _ABOUT_THE_FILE and not self.pause:
            raise FileRefusedError(error)
        raise error

    def _receipt(
        self, response: requests.Response, segment: OutgoingSegment, offset: int
    ) -> Progress:
        receipt = _fields(response)
        if receipt.get("sha256") != segment.sha256:
            raise PerflogError(
                f"{self._url} answered {response.status_code} with no receipt for what was sent; "
                "check that perflog_url names a perfstore"
            )
        end = offset + segment.size
        if receipt.get("duplicate"):
            return Progress(end)
        if segment.size:
            self.notice = str(receipt.get("notice") or "")[:1000]
        records, rejected = (_count(receipt.get(key)) or 0 for key in ("records", "rejected"))
        return Progress(end, segment.size, records, rejected)


def _agreed_end(conflict: requests.Response, source: BinaryIO) -> int:
    """Where a 409 says that the file ends, after checking its last segment against our bytes."""
    reply = _fields(conflict)
    end, last = _count(reply.get("end")), reply.get("last")
    if end == 0:
        return 0
    start = _count(last.get("offset")) if isinstance(last, dict) else None
    if end is None or start is None or start >= end:
        raise FileRefusedError(refusal(conflict))
    digest = digest_of(source, start, end)
    if digest is None or digest != reply["last"].get("sha256"):
        raise UnsendableError(f"the store holds {end} bytes under its name, and they differ")
    return end


def _fields(response: requests.Response) -> dict[str, Any]:
    try:
        reply = json.loads(response.content)
    except (ValueError, RecursionError):
        return {}
    return reply if isinstance(reply, dict) else {}


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**60 else None
