"""Who the holder of a verified certificate chain is, and what it may do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from perflog.internal.net.certificates import CADirectory, Certificate, Revocation
from perfstore.trust.kinds import Kind, is_for_tls, kind_of
from perfstore.trust.lists import ban_key, dn_key
from perfstore.trust.namespaces import Namespaces


class Untrusted(Exception):
    """A certificate that is refused on every route. The message says why."""


@dataclass(frozen=True, eq=False)
class Peer:
    """The client's certificate chain, as the TLS handshake verified it."""

    #: From the caller's own certificate to the root.
    chain: tuple[Certificate, ...]
    #: The members of the chain that came from the CA directory, and not from the caller.
    installed: tuple[Certificate, ...]

    @property
    def subject(self) -> str:
        return self.chain[0].subject


@dataclass(frozen=True)
class Caller:
    """The holder of a trusted certificate. `name` and `is_reader` say what it may do."""

    subject: str
    issuer: str
    kind: Kind
    #: The name to upload under, or None for a caller who may not upload.
    name: str | None
    #: Every host name that the caller's records may carry, `name` first.
    names: tuple[str, ...]
    is_reader: bool
    #: A phrase for each CA of the chain whose CRL is missing or expired.
    warnings: tuple[str, ...] = ()
    #: Why the caller may read nothing, not even its own records. It may still upload.
    barred: str | None = None


@dataclass(frozen=True, eq=False)
class Policy:
    """The CA directory and the operator's lists, as they were at one moment."""

    directory: CADirectory
    namespaces: Namespaces
    readers: frozenset[str]
    bans: frozenset[str]
    robots: Mapping[str, str]
    require_crl: bool

    def judge(self, peer: Peer, now: datetime) -> Caller:
        """Say who `peer` is, or raise Untrusted."""
        revocation = self._check_chain(peer, now)
        certificate = peer.chain[0]
        key, kind = dn_key(certificate.attributes), kind_of(certificate)
        names = certificate.host_names if kind == "host" else ()
        if kind == "robot" and key in self.robots:
            names = (self.robots[key],)
        for member in peer.chain:
            if ban_key(member.attributes) in self.bans:
                raise Untrusted(f"{member.subject} is on the store's ban list")
        for name in self.bans.intersection(names):
            raise Untrusted(f"{name} is on the store's ban list")
        # As in ARC, a missing CRL passes, and one that is expired or badly signed does not.
        barred = next(iter(revocation.faults), None)
        return Caller(
            subject=certificate.subject,
            issuer=certificate.issuer,
            kind=kind,
            name=names[0] if names else None,
            names=names,
            is_reader=key in self.readers and not barred,
            warnings=revocation.doubts,
            barred=barred,
        )

    def _check_chain(self, peer: Peer, now: datetime) -> Revocation:
        chain = peer.chain
        if len(chain) < 2:
            raise Untrusted(f"{peer.subject} is a CA's own certificate")
        if not is_for_tls(chain[0]):
            raise Untrusted(f"the extended key usage of {peer.subject} is not for TLS")
        for ca in peer.installed:
            if ca not in self.directory:
                raise Untrusted(f"CA {ca.subject} is no longer trusted")
        for member in chain:
            if fault := member.invalid_at(now):
                raise Untrusted(f"the certificate {member.subject} {fault}")
        revocation = self.directory.revocation(chain, now)
        if revocation.revoked:
            raise Untrusted(f"the certificate {revocation.revoked.subject} is revoked")
        if revocation.doubts and self.require_crl:
            raise Untrusted(f"{revocation.doubts[0]}, and this store requires a current one")
        if objection := self.namespaces.objection(chain):
            raise Untrusted(objection)
        return revocation
