"""Certificates, and a grid CA directory with its CRLs. The publisher and the store share this."""

from __future__ import annotations

import base64
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from perflog.internal.config.arcconf import read_regular
from perflog.internal.errors import describe
from perflog.internal.net.dn import Attributes, attributes_of, slash_form

_Extension = TypeVar("_Extension", bound=x509.ExtensionType)
_Item = TypeVar("_Item")

Stamp = tuple[int, ...]

_MALFORMED = (
    ValueError,
    IndexError,
    KeyError,
    TypeError,
    UnsupportedAlgorithm,
    x509.DuplicateExtension,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
)
_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.r?[0-9]+")
_HOST_NAME = re.compile(
    r"(?:[A-Za-z0-9_][A-Za-z0-9_-]{0,62}\.)*(?![0-9]+$)[A-Za-z0-9][\w-]{0,62}", re.A
)
_AUTHORITY_KEY_ID = bytes.fromhex("0603551d23")  # The OID 2.5.29.35, in DER.
_UNKNOWN_EXTENSION = bytes.fromhex("0603551d7f")
_CLOCK_TICK_NS = 20_000_000


def host_name(text: str) -> str | None:
    """`text` in lower case if it is a host's name: no wildcard, address or path."""
    return text.lower() if len(text) <= 253 and _HOST_NAME.fullmatch(text) else None


class Certificate:
    """One certificate, from its DER bytes. Raises ValueError if they are malformed."""

    def __init__(self, der: bytes) -> None:
        self.der = der
        try:
            self.serial, loadable = _split_serial(der)
            self._parsed = parsed = x509.load_der_x509_certificate(loadable)
            self.attributes: Attributes = attributes_of(parsed.subject)
            self.subject = slash_form(self.attributes)
            self.issuer = slash_form(attributes_of(parsed.issuer))
            self.not_before = parsed.not_valid_before_utc
            self.not_after = parsed.not_valid_after_utc
            self._extensions = {type(item.value): item.value for item in parsed.extensions}
            self._key = parsed.public_key()
            #: The public key in DER, which tells a CA from another of the same name.
            self.key = self._key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        except _MALFORMED as error:
            raise ValueError(f"not a readable certificate ({error})") from error

    def extension(self, kind: type[_Extension]) -> _Extension | None:
        value = self._extensions.get(kind)
        return value if isinstance(value, kind) else None

    @property
    def common_names(self) -> list[str]:
        return [value for _, label, value in self.attributes if label == "CN"]

    @property
    def dns_names(self) -> list[str]:
        """The DNS alternative names as they stand, wildcards included."""
        names = self.extension(x509.SubjectAlternativeName)
        return names.get_values_for_type(x509.DNSName) if names else []

    @cached_property
    def host_names(self) -> tuple[str, ...]:
        """Each exact host name, in lower case: the CN's first, then the DNS names in order."""
        alternatives = sorted(filter(None, map(host_name, self.dns_names)))
        common = []
        for value in reversed(self.common_names):
            service, _, rest = value.rpartition("/")
            name = host_name(rest) if not service or service.isalnum() else None
            if name and ("." in name or service == "host" or name in alternatives):
                common.append(name)
        return tuple(dict.fromkeys(common[:1] + alternatives))

    def invalid_at(self, now: datetime) -> str | None:
        """Say how `now` lies outside the certificate's lifetime, if it does."""
        if now > self.not_after:
            return f"expired on {self.not_after:%Y-%m-%d %H:%M} UTC"
        if now < self.not_before:
            return f"is not valid before {self.not_before:%Y-%m-%d %H:%M} UTC"
        return None

    def issued(self, other: Certificate) -> bool:
        """Whether `other` names this certificate as its issuer, and bears its signature."""
        body = _signed_part(other.der)
        return other.issuer == self.subject and self._signed(other._parsed, body)

    def _signed(self, item: x509.Certificate | x509.CertificateRevocationList, body: bytes) -> bool:
        # The library's own checks refuse SHA-1, with which some grid CAs still sign.
        key = self._key
        try:
            digest = item.signature_hash_algorithm
            if isinstance(key, rsa.RSAPublicKey) and digest:
                scheme = getattr(item, "signature_algorithm_parameters", None)
                scheme = scheme if isinstance(scheme, padding.PSS) else padding.PKCS1v15()
                key.verify(item.signature, body, scheme, digest)
            elif isinstance(key, ec.EllipticCurvePublicKey) and digest:
                key.verify(item.signature, body, ec.ECDSA(digest))
            elif isinstance(key, (ed25519.Ed25519PublicKey, ed448.Ed448PublicKey)):
                key.verify(item.signature, body)
            else:
                return False
        except (InvalidSignature, UnsupportedAlgorithm, ValueError):
            return False
        return True


class RevocationList:
    """One CRL. A public CA's runs to megabytes, so it is searched only for what is asked."""

    def __init__(self, der: bytes) -> None:
        try:
            self._parsed = x509.load_der_x509_crl(der)
            self.issuer = slash_form(attributes_of(self._parsed.issuer))
            self.last_update = self._parsed.last_update_utc
            self.next_update = self._parsed.next_update_utc
        except _MALFORMED as error:
            raise ValueError(f"not a readable CRL ({error})") from error
        self._signers: dict[bytes, bool] = {}
        self._serials: dict[int, bool] = {}

    def is_from(self, ca: Certificate) -> bool:
        if ca.key not in self._signers:
            self._signers[ca.key] = ca._signed(self._parsed, self._parsed.tbs_certlist_bytes)
        return self._signers[ca.key]

    def lists(self, serial: int) -> bool:
        if serial not in self._serials:
            if serial >= 0:
                found = self._parsed.get_revoked_certificate_by_serial_number(serial) is not None
            else:  # The library's search takes no negative number.
                found = any(entry.serial_number == serial for entry in self._parsed)
            self._serials[serial] = found
        return self._serials[serial]


@dataclass(frozen=True)
class Revocation:
    """What the CRLs say of a chain."""

    #: The member of the chain that is revoked, if one is.
    revoked: Certificate | None
    #: A phrase for each CA of the chain whose CRL is missing or expired.
    doubts: tuple[str, ...] = ()
    #: Those of the doubts that are about a CRL which is there, but expired or badly signed.
    faults: tuple[str, ...] = ()


@dataclass
class CADirectory:
    """The `HASH.N` certificates and `HASH.rN` CRLs of a directory, as they were when read."""

    path: Path
    #: By subject. A CA that changed its key or was cross-signed has several certificates.
    cas: dict[str, list[Certificate]] = field(default_factory=dict)
    #: `FILE: cause` for each file that was passed over.
    problems: list[str] = field(default_factory=list)
    _crls: dict[str, list[RevocationList]] = field(default_factory=dict)
    _ca_files: dict[str, tuple[Stamp, list[Certificate]]] = field(default_factory=dict)
    _crl_files: dict[str, tuple[Stamp, list[RevocationList]]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Certificate]:
        return (ca for namesakes in self.cas.values() for ca in namesakes)

    def __contains__(self, ca: Certificate) -> bool:
        return any(known.key == ca.key for known in self.cas.get(ca.subject, ()))

    def under_hash(self, name_hash: str) -> list[Certificate]:
        """The CAs that a file such as `HASH.namespaces` stands beside."""
        files = self._ca_files.items()
        return [ca for name, (_, cas) in files if name.startswith(name_hash) for ca in cas]

    def chain(self, leaf: Certificate, sent: Sequence[Certificate] = ()) -> list[Certificate]:
        """`leaf` and its issuers, as far as the directory and `sent` hold them.

        This serves to look up CRLs. It is TLS that verifies the chain.
        """
        chain = [leaf]
        while True:
            last = chain[-1]
            candidates = (*self.cas.get(last.issuer, ()), *sent)
            seen = {member.key for member in chain}
            issuer = next((ca for ca in candidates if ca.key not in seen and ca.issued(last)), None)
            if issuer is None:
                return chain
            chain.append(issuer)

    def revocation(self, chain: Sequence[Certificate], now: datetime) -> Revocation:
        """Look up each member of `chain`, leaf first. An expired CRL's revocations still count."""
        missing, faults = [], []
        for certificate, ca in zip(chain, chain[1:]):
            crls = [crl for crl in self._crls_of(ca.subject) if crl.is_from(ca)]
            if any(crl.lists(certificate.serial) for crl in crls):
                return Revocation(certificate)
            if not self._crls_of(ca.subject):
                missing.append(f"CA {ca.subject} has no CRL")
            elif not crls:
                faults.append(f"CA {ca.subject} has a CRL with a bad signature")
            elif all(crl.next_update and crl.next_update < now for crl in crls):
                faults.append(f"CA {ca.subject} has an expired CRL")
        top = chain[-1]
        if top.issuer != top.subject and top not in self:
            # Without the CA there is no key to check its CRL with. A revocation counts even so.
            if any(crl.lists(top.serial) for crl in self._crls_of(top.issuer)):
                return Revocation(top)
            missing.append(f"CA {top.issuer} is not in {self.path}")
        return Revocation(None, (*faults, *missing), tuple(faults))

    def _crls_of(self, issuer: str) -> list[RevocationList]:
        return self._crls.get(_name_key(issuer), [])


def read_ca_directory(
    path: Path, previous: CADirectory | None = None, *, only_for: Certificate | None = None
) -> CADirectory:
    """Read `path`, taking unchanged files from `previous`. A bad file is listed, never raised.

    With `only_for`, the CRLs of CAs outside that certificate's chain are left unread.
    """
    directory = CADirectory(path)
    previous = previous or CADirectory(path)
    names = sorted(filter(_HASHED_NAME.fullmatch, os.listdir(path)))
    ca_names = [name for name in names if ".r" not in name]
    crl_names = [name for name in names if ".r" in name]

    directory._ca_files = _read_files(directory, ca_names, previous._ca_files, read_certificates)
    for ca in {ca.der: ca for _, held in directory._ca_files.values() for ca in held}.values():
        directory.cas.setdefault(ca.subject, []).append(ca)

    if only_for:
        wanted = {member.issuer for member in directory.chain(only_for)}
        owners = {name: {ca.subject for ca in directory.under_hash(name[:8])} for name in crl_names}
        # A CRL with no CA beside it may be that of an intermediate which the server sent.
        is_whole = wanted <= directory.cas.keys()
        crl_names = [name for name, cas in owners.items() if cas & wanted or not (cas or is_whole)]
    # A half-written CRL must not undo a revocation, so the last good one stays in force.
    kept = {name: previous._crl_files[name] for name in crl_names if name in previous._crl_files}
    directory._crl_files = kept | _read_files(directory, crl_names, kept, read_crls)
    for crl in {crl for _, held in directory._crl_files.values() for crl in held}:
        directory._crls.setdefault(_name_key(crl.issuer), []).append(crl)
    return directory


def read_certificates(path: Path) -> list[Certificate]:
    """The certificates of a PEM file, in order. Raises OSError, or ValueError if it has none."""
    return [Certificate(der) for der in _pem_blocks(read_regular(path), "CERTIFICATE")]


def stamp(path: Path | str) -> Stamp:
    """A value that differs whenever the file may have changed."""
    try:
        status = os.stat(path)
    except OSError as error:
        return (error.errno or 0,)
    now = time.time_ns()
    # A second write within one tick of the kernel's clock would leave the times as they are.
    just_written = now if abs(now - status.st_ctime_ns) < _CLOCK_TICK_NS else 0
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, just_written


def _read_files(
    directory: CADirectory,
    names: list[str],
    before: dict[str, tuple[Stamp, _Item]],
    read: Callable[[Path], _Item],
) -> dict[str, tuple[Stamp, _Item]]:
    files = {}
    known = dict(before.values())  # By stamp, since each CA's two hashes are links to one file.
    for name in names:
        path = directory.path / name
        key = stamp(path)
        try:
            if key not in known:
                known[key] = read(path)
            files[name] = key, known[key]
        except OSError as error:
            directory.problems.append(describe(error))
        except ValueError as error:
            directory.problems.append(f"{path}: {error}")
    return files


def read_crls(path: Path) -> list[RevocationList]:
    """The CRLs of a PEM or DER file. Raises OSError, or ValueError if it has none."""
    content = read_regular(path)
    is_der = content.startswith(b"\x30") and b"-----BEGIN X509 CRL-----" not in content
    blocks = [_first_element(content)] if is_der else _pem_blocks(content, "X509 CRL")
    return [RevocationList(der) for der in blocks]


def _pem_blocks(content: bytes, label: str) -> list[bytes]:
    # OpenSSL also reads a certificate under these two labels, with its trust settings after it.
    content = re.sub(rb"(?:TRUSTED|X509) (?=CERTIFICATE-----)", b"", content)
    blocks = []
    for part in content.split(f"-----BEGIN {label}-----".encode())[1:]:
        text, end, _ = part.partition(f"-----END {label}-----".encode())
        if not end:
            raise ValueError(f"its {label} is cut off")
        blocks.append(_first_element(base64.b64decode(text)))
    if not blocks:
        raise ValueError(f"it holds no {label} in PEM form")
    return blocks


def _first_element(der: bytes) -> bytes:
    """`der` without what follows its first element, which OpenSSL ignores too."""
    return der[: _content(der, 0)[1]] if len(der) > 1 else der


def _name_key(name: str) -> str:
    """OpenSSL matches a CRL to its CA whatever the letter case and spacing of the two names."""
    return " ".join(name.lower().split())


def _content(der: bytes, start: int) -> tuple[int, int]:
    """Where the content of the DER element at `start` begins and ends."""
    length, begin = der[start + 1], start + 2
    if length & 0x80:
        begin += length & 0x7F
        length = int.from_bytes(der[start + 2 : begin], "big")
    return begin, begin + length


def _signed_part(der: bytes) -> bytes:
    start, _ = _content(der, 0)
    return der[start : _content(der, start)[1]]


def _split_serial(der: bytes) -> tuple[int, bytes]:
    """The serial number, and a copy of the certificate that shows none below 1.

    Several IGTF roots, NorduGrid's among them, have serial number 0, and what they issue repeats
    it in the authority key identifier. The cryptography library warns of both, and has announced
    that it will refuse them. We need neither from it, and check signatures on the true bytes.
    """
    position, _ = _content(der, _content(der, 0)[0])
    if der[position] == 0xA0:  # The version, which is optional.
        _, position = _content(der, position)
    begin, end = _content(der, position)
    serial = int.from_bytes(der[begin:end], "big", signed=True)
    rest = der[begin + 1 :].replace(_AUTHORITY_KEY_ID, _UNKNOWN_EXTENSION)
    return serial, der[:begin] + b"\x01" + rest
