"""The store's TLS settings, and its checks of a client's certificate during the handshake.

This uses pyOpenSSL, because the standard library cannot be told to accept a client certificate
that is for serverAuth only, as the host certificates of public CAs are.
"""

from __future__ import annotations

from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from OpenSSL import SSL, crypto

from perflog.internal.config.arcconf import read_regular
from perflog.internal.errors import UsageError, describe
from perflog.internal.net.certificates import (
    CADirectory,
    Certificate,
    read_certificates,
)
from perfstore.trust.policy import Peer, Untrusted

_Codes = SSL.X509VerificationCodes
_CAUSES = {
    _Codes.ERR_CERT_HAS_EXPIRED: "has expired",
    _Codes.ERR_CERT_NOT_YET_VALID: "is not yet valid",
    _Codes.ERR_CERT_SIGNATURE_FAILURE: "has a bad signature",
    _Codes.ERR_DEPTH_ZERO_SELF_SIGNED_CERT: "is self-signed",
    _Codes.ERR_INVALID_CA: "is not a CA, yet signed another, as for a proxy",
    _Codes.ERR_PROXY_CERTIFICATES_NOT_ALLOWED: "is a proxy",
    _Codes.ERR_SELF_SIGNED_CERT_IN_CHAIN: "is an unknown CA",
    _Codes.ERR_UNABLE_TO_GET_ISSUER_CERT: "is from an unknown CA",
    _Codes.ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY: "is from an unknown CA",
    _Codes.ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE: "is from an unknown CA",
    # pyOpenSSL has no names for these.
    66: "has too weak a key",
    67: "has too weak a key",
    68: "has too weak a signature",
}
_CODE_NAMES = {code: name for name, code in vars(_Codes).items() if name.startswith("ERR_")}


class ServerCredential:
    """The store's own certificate chain and key. Raises UsageError unless they can serve."""

    def __init__(self, cert: Path, key: Path) -> None:
        try:
            self.chain = read_certificates(cert)
            self.key = _read_key(key)
        except OSError as error:
            raise UsageError(describe(error)) from error
        except UsageError:
            raise
        except ValueError as error:
            raise UsageError(f"{cert}: {error}") from error
        public = self.key.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        if public != self.chain[0].key:
            raise UsageError(f"{key} is not the key of {cert}")


def server_context(credential: ServerCredential, directory: CADirectory) -> SSL.Context:
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_cipher_list(b"ECDHE+AESGCM:ECDHE+CHACHA20:@SECLEVEL=2")
    # A resumed session has no chain to check for revocation, so each handshake is a full one.
    context.set_session_cache_mode(SSL.SESS_CACHE_OFF)
    context.set_options(SSL.OP_NO_TICKET | SSL.OP_NO_RENEGOTIATION | SSL.OP_NO_COMPRESSION)
    context.set_session_id(b"perfstore")
    context.set_mode(SSL.MODE_RELEASE_BUFFERS)
    context.set_verify(SSL.VERIFY_PEER | SSL.VERIFY_FAIL_IF_NO_PEER_CERT, _verify)
    try:
        context.use_certificate(_for_openssl(credential.chain[0]).to_cryptography())
        for issuer in credential.chain[1:]:
            if issuer.subject != issuer.issuer:
                context.add_extra_chain_cert(_for_openssl(issuer).to_cryptography())
        context.use_privatekey(credential.key)  # type: ignore[arg-type]
    except (SSL.Error, TypeError) as error:
        subject = credential.chain[0].subject
        raise UsageError(f"the certificate {subject} cannot serve: {reason(error)}") from error
    anchors = context.get_cert_store()
    assert anchors is not None
    for ca in directory:
        try:
            anchors.add_cert(_for_openssl(ca))
        except crypto.Error as error:
            directory.problems.append(f"CA {ca.subject} is skipped: {reason(error)}")
    return context


def verified_peer(connection: SSL.Connection) -> Peer:
    """The client's chain, once the handshake has finished."""
    sent = {_der(certificate) for certificate in connection.get_peer_cert_chain() or ()}
    try:
        chain = tuple(Certificate(_der(member)) for member in connection.get_verified_chain() or ())
    except ValueError as error:
        raise Untrusted(f"a member of its chain is {error}") from error
    if not chain:
        raise Untrusted("no certificate")
    return Peer(chain, (*(ca for ca in chain[1:-1] if ca.der not in sent), chain[-1]))


def handshake_refusal(connection: SSL.Connection, error: SSL.Error) -> str:
    """Why a handshake failed, with the certificate at fault if one was shown."""
    noted: str | None = connection.get_app_data()
    return noted or reason(error)


def reason(error: Exception) -> str:
    """OpenSSL's own words, out of pyOpenSSL's list of (library, function, reason)."""
    stack = error.args[0] if error.args else None
    return str(stack[0][-1] if isinstance(stack, list) and stack else error)


def _verify(connection: SSL.Connection, shown: crypto.X509, code: int, depth: int, ok: int) -> bool:
    if ok or code == _Codes.ERR_INVALID_PURPOSE:
        return True
    cause = _CAUSES.get(code) or f"fails verification ({_CODE_NAMES.get(code, code)})"
    try:
        certificate = Certificate(_der(shown))
        who = f"{certificate.subject} (issuer {certificate.issuer})"
    except ValueError:
        who = "an unreadable certificate"
    connection.set_app_data(f"{'in its chain, ' if depth else ''}{who} {cause}")
    return False


def _read_key(path: Path) -> PrivateKeyTypes:
    try:
        return serialization.load_pem_private_key(read_regular(path), password=None)
    except TypeError as error:
        raise UsageError(
            f"{path} is encrypted: the store needs a key with no passphrase"
        ) from error
    except (ValueError, UnsupportedAlgorithm) as error:
        raise UsageError(f"{path} holds no private key in PEM form") from error


def _for_openssl(certificate: Certificate) -> crypto.X509:
    return crypto.load_certificate(crypto.FILETYPE_ASN1, certificate.der)


def _der(certificate: crypto.X509) -> bytes:
    return crypto.dump_certificate(crypto.FILETYPE_ASN1, certificate)
