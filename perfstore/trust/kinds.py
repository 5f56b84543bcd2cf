"""Telling a host's certificate from a person's or a robot's."""

from __future__ import annotations

from typing import Literal

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from perflog.internal.net.certificates import Certificate

Kind = Literal["host", "person", "robot"]

_IGTF_POLICIES: dict[str, Kind] = {
    "1.2.840.113612.5.2.3.3.1.": "robot",
    "1.2.840.113612.5.2.3.3.2.": "host",
    "1.2.840.113612.5.2.3.3.3.": "person",
}
_TLS_USAGES = {
    ExtendedKeyUsageOID.CLIENT_AUTH,
    ExtendedKeyUsageOID.SERVER_AUTH,
    ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE,
}


def kind_of(certificate: Certificate) -> Kind:
    policies = certificate.extension(x509.CertificatePolicies) or ()
    for prefix, kind in _IGTF_POLICIES.items():
        if any(f"{item.policy_identifier.dotted_string}.".startswith(prefix) for item in policies):
            return kind
    common_names = certificate.common_names
    if any(name.startswith("Robot") for name in common_names):
        return "robot"
    if certificate.dns_names or any(name.startswith("host/") for name in common_names):
        return "host"
    # A dot alone proves nothing: people have CNs like first.last.
    usages = certificate.extension(x509.ExtendedKeyUsage) or ()
    if certificate.host_names and ExtendedKeyUsageOID.SERVER_AUTH in usages:
        return "host"
    return "person"


def is_for_tls(certificate: Certificate) -> bool:
    """The handshake skips the check of key usage, so a certificate for mail must fail here."""
    usages = certificate.extension(x509.ExtendedKeyUsage)
    return usages is None or not _TLS_USAGES.isdisjoint(usages)
