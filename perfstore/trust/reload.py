"""Keeping the policy and the TLS context in step with the files that they come from."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

from OpenSSL import SSL

from perflog.internal.config.arcconf import read_regular
from perflog.internal.errors import UsageError, describe
from perflog.internal.net.certificates import (
    CADirectory,
    Stamp,
    read_ca_directory,
    stamp,
)
from perfstore.trust.handshake import ServerCredential, server_context
from perfstore.trust.lists import parse_bans, parse_readers, parse_robots
from perfstore.trust.namespaces import Namespaces, read_namespaces
from perfstore.trust.policy import Caller, Peer, Policy

log = logging.getLogger(__name__)

_List = TypeVar("_List")

_CA_FILE = re.compile(r"[0-9a-f]{8}\..*")
#: The pause between two scans of the CA directory, as a multiple of what one scan takes.
_SCAN_PAUSE = 50
_MAX_SCAN_INTERVAL = 1.0
#: How long a caller's rights are cached while no file changes. A CRL's expiry is seen this late.
_CACHE_SECONDS = 60.0
_WARNING_SECONDS = 3600


class Trust:
    """The current policy. A file that is wrong at the start is an error, and later a warning."""

    _context: SSL.Context

    def __init__(
        self,
        *,
        cert: Path,
        key: Path,
        ca_dir: Path,
        readers: Path,
        bans: Path | None = None,
        robots: Path | None = None,
        require_crl: bool = False,
    ) -> None:
        self._cert, self._key, self._ca_dir = cert, key, ca_dir
        self._readers, self._bans, self._robots = readers, bans, robots
        self._stamps: dict[str, object] = {}
        self._problems: dict[str, list[str]] = {}
        self._warned: dict[str, float] = {}
        self._callers: WeakKeyDictionary[Peer, tuple[Policy, float, Caller]] = WeakKeyDictionary()
        self._next_scan = 0.0
        self._started = False
        empty = CADirectory(ca_dir)
        self._policy = Policy(empty, Namespaces(empty), frozenset(), frozenset(), {}, require_crl)
        self._credential = ServerCredential(cert, key)
        self._refresh()
        if not self._policy.directory.cas:
            raise UsageError(
                f"{ca_dir} holds no CA under a name like 1a2b3c4d.0: "
                "install the IGTF bundle there, or run 'openssl rehash' on it"
            )
        self._started = True

    def context(self) -> SSL.Context:
        """The TLS context for a handshake that begins now."""
        self._refresh()
        return self._context

    def judge(self, peer: Peer) -> Caller:
        """Who `peer` is now. Raises Untrusted."""
        self._refresh()
        now = time.monotonic()
        known = self._callers.get(peer)
        if known and known[0] is self._policy and now < known[1]:
            return known[2]
        date = datetime.now(timezone.utc)
        caller = self._policy.judge(peer, date)
        life = (min(member.not_after for member in peer.chain) - date).total_seconds()
        self._callers[peer] = self._policy, now + min(life, _CACHE_SECONDS), caller
        for warning in caller.warnings:
            if now >= self._warned.get(warning, now):
                self._warned[warning] = now + _WARNING_SECONDS
                outcome = "taking only uploads from" if caller.barred else "accepting"
                log.warning("%s; %s %s. Run fetch-crl", warning, outcome, caller.subject)
        return caller

    def _refresh(self) -> None:
        # A list that cannot be read grants nothing. Only the bans stay in force, since an editor
        # that saves by renaming leaves a moment with no file.
        if self._changed("readers", stamp(self._readers)):
            readers = self._read_list(self._readers, parse_readers, frozenset[str]())
            self._policy = replace(self._policy, readers=readers)
        if self._bans and self._changed("bans", stamp(self._bans)):
            bans = self._read_list(self._bans, parse_bans, self._policy.bans)
            self._policy = replace(self._policy, bans=bans)
        if self._robots and self._changed("robots", stamp(self._robots)):
            robots = self._read_list(self._robots, parse_robots, dict[str, str]())
            self._policy = replace(self._policy, robots=robots)
        # Renaming a file into the directory shows at once. One that is rewritten in place, or
        # behind a link, takes a scan to find.
        if self._changed("directory", stamp(self._ca_dir)) or time.monotonic() >= self._next_scan:
            self._scan()

    def _scan(self) -> None:
        began = time.thread_time()
        try:
            names = filter(_CA_FILE.fullmatch, os.listdir(self._ca_dir))
            stamps = {name: stamp(f"{self._ca_dir}/{name}") for name in names}
            interval = min((time.thread_time() - began) * _SCAN_PAUSE, _MAX_SCAN_INTERVAL)
            self._next_scan = time.monotonic() + interval
            if self._changed("CA files", stamps):
                self._reload_directory(stamps)
        except OSError as error:
            self._stamps.pop("CA files", None)
            self._fail("CA directory", describe(error), "the CAs read before stay in force")
        if self._changed("credential", (stamp(self._cert), stamp(self._key))):
            self._reload_credential()

    def _reload_directory(self, stamps: dict[str, Stamp]) -> None:
        directory = read_ca_directory(self._ca_dir, self._policy.directory)
        namespaces = self._policy.namespaces
        # fetch-crl replaces the CRLs one by one, and that changes neither the CAs nor their rules.
        anchors = {name: value for name, value in stamps.items() if ".r" not in name}
        if anchors != self._stamps.get("anchors"):
            namespaces = read_namespaces(directory)
            self._context = server_context(self._credential, directory)
            self._stamps["anchors"] = anchors
            log.info("read %d CAs from %s", len(list(directory)), self._ca_dir)
        self._policy = replace(self._policy, directory=directory, namespaces=namespaces)
        self._report("CA directory", directory.problems + namespaces.problems)

    def _reload_credential(self) -> None:
        if self._started:
            try:
                credential = ServerCredential(self._cert, self._key)
                self._context = server_context(credential, self._policy.directory)
            except UsageError as error:
                self._report("credential", [f"{error}; the certificate read before stays in use"])
                return
            self._credential = credential
        certificate = self._credential.chain[0]
        fault = certificate.invalid_at(datetime.now(timezone.utc))
        self._report(
            "credential", [f"the store's certificate {self._cert} {fault}"] if fault else []
        )
        log.info("serving as %s until %s", certificate.subject, certificate.not_after.date())

    def _read_list(
        self, path: Path, parse: Callable[[bytes], tuple[_List, list[str]]], fallback: _List
    ) -> _List:
        try:
            entries, problems = parse(read_regular(path))
        except (OSError, UnicodeError) as error:
            cause = describe(error) if isinstance(error, OSError) else f"{path}: {error}"
            outcome = "its entries stay in force" if fallback else "it counts as empty"
            self._fail(str(path), cause, outcome)
            return fallback
        self._report(str(path), [f"{path}:{problem}" for problem in problems])
        return entries

    def _changed(self, topic: str, state: object) -> bool:
        changed = self._stamps.get(topic) != state
        self._stamps[topic] = state
        return changed

    def _fail(self, topic: str, cause: str, outcome: str) -> None:
        if not self._started:
            raise UsageError(cause)
        self._report(topic, [f"{cause}; {outcome}"])

    def _report(self, topic: str, problems: list[str]) -> None:
        known = set(self._problems.get(topic, ()))
        self._problems[topic] = problems
        for problem in problems:
            if problem not in known:
                log.warning("%s", problem)
