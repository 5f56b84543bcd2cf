"""A client's certificate, key and CA directory, loaded so that each fault names its file."""

from __future__ import annotations

import os
import ssl
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path
from typing import Union

from perflog.internal.config.arcconf import read_regular
from perflog.internal.errors import PerflogError, describe
from perflog.internal.net.certificates import (
    Certificate,
    read_ca_directory,
    read_certificates,
)

#: The key's passphrase, or a function that is asked for it only if the key is encrypted.
Password = Union[str, bytes, Callable[[], Union[str, bytes]], None]

_SYSTEM_PATHS = ssl.get_default_verify_paths()
#: The operating system's CA directory, as OpenSSL was built. No variable changes it.
SYSTEM_CA_DIR = Path(_SYSTEM_PATHS.openssl_capath)


class ClientContext(ssl.SSLContext):
    """TLS settings that remember their CA directory, where the CRLs are too."""

    ca_dir: Path
    #: Whether the operating system's CAs are trusted, alone or beside those in `ca_dir`.
    trusts_system: bool
    #: The certificate that this client presents.
    certificate: Certificate
    #: Which CRLs were missing or expired, when a server was last checked.
    doubts: tuple[str, ...] = ()

    def refuse_revoked(self, der: bytes) -> None:
        """Raise if the server's certificate, or a CA above it, is revoked.

        OpenSSL's own check would also refuse every server whose CA has no current CRL.
        """
        try:
            certificate = Certificate(der)
            directory = read_ca_directory(self.ca_dir, only_for=certificate)
        except (OSError, ValueError) as error:
            raise PerflogError(f"cannot tell whether the store is revoked: {error}") from error
        revocation = directory.revocation(directory.chain(certificate), datetime.now(timezone.utc))
        self.doubts = revocation.doubts
        if revoked := revocation.revoked:
            raise PerflogError(
                f"the store is not trusted: the certificate {revoked.subject} is revoked; "
                "tell the store's operator"
            )


def client_context(
    cert: Path, key: Path, ca_dir: Path, password: Password = None, *, system_cas: bool = False
) -> ClientContext:
    """Show `cert`, and trust the CAs in `ca_dir`: those alone, unless `system_cas`."""
    certificate = current_certificate(cert)
    context = trusting(ca_dir, system_cas=system_cas)
    context.certificate = certificate
    load_key(context, cert, key, password)
    return context


def current_certificate(path: Path) -> Certificate:
    """The first certificate in `path`, which must be valid now."""
    try:
        certificate = read_certificates(path)[0]
    except OSError as error:
        raise PerflogError(
            f"cannot read the certificate {describe(error)}; check the path and its permissions"
        ) from error
    except ValueError as error:
        raise PerflogError(f"cannot use the certificate {path}: {error}; replace it") from error
    if fault := certificate.invalid_at(datetime.now(timezone.utc)):
        raise PerflogError(f"the certificate {path} {fault}; renew it, or set the clock")
    return certificate


def trusting(ca_dir: Path, *, system_cas: bool = False) -> ClientContext:
    """A context that checks a server's name and chain against `ca_dir`."""
    try:
        os.scandir(ca_dir).close()
    except OSError as error:
        raise PerflogError(
            f"cannot read the CA directory {describe(error)}; install the IGTF CAs, "
            "or name their directory"
        ) from error
    context = ClientContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.load_verify_locations(capath=ca_dir)
    context.ca_dir, context.trusts_system = ca_dir, system_cas or ca_dir == SYSTEM_CA_DIR
    if context.trusts_system:
        bundle = _SYSTEM_PATHS.openssl_cafile  # EL keeps its CAs in one file.
        context.load_verify_locations(bundle if os.path.isfile(bundle) else None, SYSTEM_CA_DIR)
    return context


def load_key(context: ssl.SSLContext, cert: Path, key: Path, password: Password = None) -> None:
    """Give `context` the certificate and its key."""
    encrypted = False

    # Without a function here, OpenSSL would prompt on the terminal.
    def passphrase() -> str | bytes:
        nonlocal encrypted
        encrypted = True
        if password is None:
            raise PerflogError(f"the key {key} is encrypted; use a key with no passphrase")
        return password() if callable(password) else password

    try:
        read_regular(key)
        context.load_cert_chain(cert, key, passphrase)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            fault = f"does not match the certificate {cert}; use the key that it was issued for"
        elif error.reason:
            reason = error.reason.lower().replace("_", " ")
            fault = f"cannot be used with {cert} ({reason}); get a new certificate"
        elif encrypted:
            fault = "does not open with that passphrase"
        else:
            fault = "is no private key in PEM form; check the path"
        raise PerflogError(f"the key {key} {fault}") from error
    except OSError as error:
        raise PerflogError(
            f"cannot read the key {describe(error)}; check the path, or run as the key's owner"
        ) from error
