"""Where the cluster is, and how to prove who we are to it."""

from __future__ import annotations

import ipaddress
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from perflog.internal.errors import UsageError

_PREFIX = "PERFSTORE_OPENSEARCH_"


@dataclass(frozen=True)
class SearchCluster:
    host: str
    port: int
    path: str = ""
    #: `None` for plain HTTP.
    tls: ssl.SSLContext | None = None
    login: tuple[str, str] | None = field(default=None, repr=False)

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}{self.path}"

    @classmethod
    def from_url(cls, url: str, environ: Mapping[str, str] = os.environ) -> SearchCluster:
        """The cluster at `url`, with the credentials that the environment names."""
        settings = {
            name.removeprefix(_PREFIX): value
            for name, value in environ.items()
            if name.startswith(_PREFIX) and value
        }
        if "@" in url:
            raise UsageError(
                "a password in the OpenSearch URL is shown to every user by ps:"
                f" set {_PREFIX}USER and {_PREFIX}PASSWORD_FILE instead"
            )
        try:
            parts = urlsplit(url)
            port = parts.port or (443 if parts.scheme == "https" else 80)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.query:
                raise ValueError(url)
        except ValueError:
            # The URL is not quoted, since its query may hold a token.
            raise UsageError("--opensearch is not a URL such as https://HOST:9200") from None
        login = _login(settings)
        tls = _tls(settings) if parts.scheme == "https" else None
        if not tls and (unused := sorted(settings.keys() & {"CA", "CERT", "KEY"})):
            raise UsageError(f"{_PREFIX}{unused[0]} is set, but {url} is not https")
        if not tls and login and not _is_loopback(parts.hostname):
            raise UsageError(f"{url} would send the password in the clear: use https")
        return cls(parts.hostname, port, parts.path.rstrip("/"), tls, login)


def _login(settings: Mapping[str, str]) -> tuple[str, str] | None:
    user, password = settings.get("USER"), settings.get("PASSWORD")
    if file := settings.get("PASSWORD_FILE"):
        try:
            password = Path(file).read_text("utf-8-sig").rstrip("\r\n")
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "not UTF-8"
            raise UsageError(f"{_PREFIX}PASSWORD_FILE: {file}: {cause}") from error
    if user and password:
        return user, password
    if user or password or file:
        raise UsageError(f"OpenSearch needs both {_PREFIX}USER and a password, or neither")
    return None


def _tls(settings: Mapping[str, str]) -> ssl.SSLContext:
    ca, cert, key = settings.get("CA"), settings.get("CERT"), settings.get("KEY")
    try:
        if ca and os.path.isdir(ca):
            context = ssl.create_default_context(capath=ca)
        else:
            context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise UsageError(f"{_PREFIX}CA: {ca}: {error.strerror}") from error
    # Python 3.13 turns this on, and then refuses a CA with no key usage, as `openssl req` makes.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if key and not cert:
        raise UsageError(f"{_PREFIX}KEY is set, but {_PREFIX}CERT is not")
    if cert:
        try:
            # An empty password makes an encrypted key an error, where OpenSSL would prompt.
            context.load_cert_chain(cert, key, password=lambda: "")
        except OSError as error:
            raise UsageError(
                f"{cert} and {key or cert} are not a certificate and its unencrypted key:"
                f" {error.strerror}"
            ) from error
    return context


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
