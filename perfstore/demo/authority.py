"""A throwaway certificate authority, with a CA directory laid out as IGTF's is."""

from __future__ import annotations

import hashlib
import ipaddress
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from perflog.internal.files.durable import write_durably

SERVER_AUTH = ExtendedKeyUsageOID.SERVER_AUTH
CLIENT_AUTH = ExtendedKeyUsageOID.CLIENT_AUTH


@dataclass(frozen=True)
class Credential:
    """A certificate and its key, as files and as objects."""

    cert: Path
    key: Path
    certificate: x509.Certificate
    private_key: ec.EllipticCurvePrivateKey

    @property
    def subject(self) -> str:
        """In slash form, as the readers file has it."""
        parts = self.certificate.subject
        return "".join(f"/{part.rfc4514_attribute_name}={part.value!s}" for part in parts)


class Authority:
    """A CA that keeps its files under `directory`, and installs itself in `ca_dir`.

    With a `parent` it is an intermediate, in the parent's CA directory.
    """

    def __init__(
        self,
        directory: Path,
        name: str = "Throwaway CA",
        *,
        parent: Authority | None = None,
        extensions: Iterable[x509.ExtensionType] = (),
    ) -> None:
        self.directory = directory
        self.ca_dir: Path = parent.ca_dir if parent else directory / "certificates"
        self.ca_dir.mkdir(parents=True, exist_ok=True)
        directory.mkdir(parents=True, exist_ok=True)
        signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self.credential: Credential = _make(
            directory,
            subject_name(name),
            parent.credential if parent else None,
            [x509.BasicConstraints(ca=True, path_length=None), signs_only, *extensions],
        )
        self.hash = _subject_hash(self.credential.certificate.subject)
        write_durably(self.ca_dir / f"{self.hash}.0", self.credential.cert.read_bytes(), 0o644)

    def issue(
        self,
        subject: str | x509.Name,
        *,
        names: Iterable[str] = (),
        usages: Iterable[x509.ObjectIdentifier] = (),
        extensions: Iterable[x509.ExtensionType] = (),
        valid_days: tuple[float, float] = (-1, 365),
    ) -> Credential:
        """Issue to a CN or a whole subject, valid between two numbers of days from now."""
        wanted = [x509.BasicConstraints(ca=False, path_length=None), *extensions]
        if names:
            wanted.append(x509.SubjectAlternativeName(map(_general_name, names)))
        if usages:
            wanted.append(x509.ExtendedKeyUsage(usages))
        name = subject_name(subject) if isinstance(subject, str) else subject
        return _make(self.directory, name, self.credential, wanted, valid_days)

    def host(self, name: str, *other_names: str) -> Credential:
        """An ordinary host certificate. The other names may be IP addresses."""
        return self.issue(name, names=[name, *other_names], usages=[SERVER_AUTH, CLIENT_AUTH])

    def person(self, name: str) -> Credential:
        """An ordinary personal certificate."""
        return self.issue(name, usages=[CLIENT_AUTH])

    def publish_crl(self, *revoked: Credential, valid_days: tuple[float, float] = (-1, 30)) -> Path:
        """Replace this CA's revocation list, as fetch-crl would."""
        start, end = _period(valid_days)
        entries = [
            x509.RevokedCertificateBuilder(credential.certificate.serial_number, start).build()
            for credential in revoked
        ]
        builder = x509.CertificateRevocationListBuilder(
            self.credential.certificate.subject, start, end, [], entries
        )
        crl = builder.sign(self.credential.private_key, hashes.SHA256())
        path = self.ca_dir / f"{self.hash}.r0"
        write_durably(path, crl.public_bytes(Encoding.PEM), 0o644)
        return path


def subject_name(common_name: str) -> x509.Name:
    """`/DC=org/DC=example/CN=...`"""
    domain = (x509.NameAttribute(NameOID.DOMAIN_COMPONENT, part) for part in ("org", "example"))
    return x509.Name([*domain, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _make(
    directory: Path,
    subject: x509.Name,
    issuer: Credential | None,
    extensions: list[x509.ExtensionType],
    valid_days: tuple[float, float] = (-1, 365),
) -> Credential:
    key = ec.generate_private_key(ec.SECP256R1())
    signer = issuer.private_key if issuer else key
    start, end = _period(valid_days)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.certificate.subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(end)
    )
    for extension in (
        *extensions,
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ):
        critical = isinstance(extension, (x509.BasicConstraints, x509.KeyUsage))
        builder = builder.add_extension(extension, critical)
    certificate = builder.sign(signer, hashes.SHA256())

    home = Path(tempfile.mkdtemp(prefix="issued-", dir=directory))
    credential = Credential(home / "cert.pem", home / "key.pem", certificate, key)
    credential.cert.write_bytes(certificate.public_bytes(Encoding.PEM))
    credential.key.touch(0o600)
    credential.key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return credential


def _period(days: tuple[float, float]) -> tuple[datetime, datetime]:
    now = datetime.now(timezone.utc)
    return now + timedelta(days=days[0]), now + timedelta(days=days[1])


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _subject_hash(name: x509.Name) -> str:
    """OpenSSL's file name for a CA: from the SHA-1 of its subject's parts, as lower-case UTF-8."""

    def der(tag: int, content: bytes) -> bytes:
        return bytes([tag, len(content)]) + content  # Our names all fit DER's short form.

    canonical = b""
    for part in name:
        # Past the headers of the name, its set and its sequence stands the attribute's type.
        encoded = x509.Name([part]).public_bytes()[6:]
        value = der(0x0C, str(part.value).lower().encode())
        canonical += der(0x31, der(0x30, encoded[: 2 + encoded[1]] + value))
    digest = hashlib.sha1(canonical, usedforsecurity=False).digest()
    return digest[3::-1].hex()
