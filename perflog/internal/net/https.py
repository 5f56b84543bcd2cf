"""HTTPS to the store: our own trust roots, a total deadline, and failures in plain words."""

from __future__ import annotations

import io
import json
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPSConnection

from perflog.internal.errors import PerflogError, TryLaterError, UsageError
from perflog.internal.net.credentials import ClientContext, Password, client_context, trusting
from perflog.internal.net.deadline import Deadline, watch
from perflog.internal.net.dial import dial
from perflog.internal.version import __version__

DEFAULT_DEADLINE = 300.0
_CONNECT_SECONDS = 30.0
_MAX_ERROR_BODY = 2**16


def open_session(
    cert: Path,
    key: Path,
    ca_dir: Path,
    *,
    system_cas: bool = False,
    proxy: str | None = None,
    password: Password = None,
) -> Session:
    """A session that shows this certificate, and trusts `ca_dir`, and with `system_cas` those too.

    A credential that cannot work is an error here. Nothing prompts, unless `password` does.
    """
    if proxy and not _is_proxy_address(proxy):
        raise UsageError(
            "the proxy's address must be http://[USER:PASSWORD@]HOST:PORT;"
            " in a password, write # as %23, / as %2F and ? as %3F"
        )
    context = client_context(Path(cert), Path(key), Path(ca_dir), password, system_cas=system_cas)
    return Session(context, proxy)


def without_secrets(url: str) -> str:
    """`url` for a message, less the user's name and password, however badly it was typed."""
    return re.sub(r"(?s)\A(\w+://)?.*@", r"\1", url)


def _is_proxy_address(text: str) -> bool:
    try:
        url = urllib3.util.parse_url(text)
    except ValueError:
        return False
    return bool(url.host) and url.request_uri == "/" and url.fragment is None


class Session(requests.Session):
    """Ignores the environment, follows no redirect, and raises only `PerflogError`.

    `timeout` limits the whole request. With `stream=True` it limits the wait for the headers
    and then each read, and the caller reads the body inside `translated_errors`.
    """

    #: The most bytes to take of a reply that is not streamed.
    max_reply: int | None = None

    def __init__(self, context: ClientContext, proxy: str | None) -> None:
        super().__init__()
        self.context = context
        self.trust_env = False
        self.proxies = {"https": proxy} if proxy else {}
        self.headers["User-Agent"] = f"arc-perflog/{__version__}"
        self.adapters = {"https://": _Adapter(context)}
        self._in_flight: set[Deadline] = set()
        self._aborted = False

    def abort(self) -> None:
        """Fail the requests in flight, and all later ones. Any thread may call this."""
        self._aborted = True
        for deadline in self._in_flight.copy():
            deadline.expire()

    def get_redirect_target(self, resp: requests.Response) -> None:
        return None

    def request(self, method: str, url: str, *args: Any, **kwargs: Any) -> requests.Response:  # type: ignore[override]
        with translated_errors(url):
            return super().request(method, url, *args, **kwargs)

    def send(self, request: requests.PreparedRequest, **kwargs: Any) -> requests.Response:
        seconds = kwargs.get("timeout") or DEFAULT_DEADLINE
        streamed = kwargs.get("stream")
        kwargs.update(stream=True, timeout=(min(seconds, _CONNECT_SECONDS), seconds))
        with Deadline(seconds) as deadline:
            self._in_flight.add(deadline)
            try:
                if self._aborted:
                    raise TryLaterError("the request was cancelled")
                response = super().send(request, **kwargs)
                if not streamed:
                    _read_whole(response, self.max_reply)
                # A reply that ends with its connection looks whole when the deadline cuts it.
                if not deadline.expired:
                    return response
                response.close()
            except (OSError, urllib3.exceptions.HTTPError):
                if not deadline.expired:
                    raise
            finally:
                self._in_flight.discard(deadline)
        if self._aborted:
            raise TryLaterError("the request was cancelled")
        raise TryLaterError(f"{_origin(request.url)} gave no whole answer in {seconds:g} s")


def refusal(response: requests.Response) -> PerflogError:
    """The error that a reply other than the expected one stands for."""
    status, origin = response.status_code, _origin(response.url)
    if 300 <= status < 400:
        target = without_secrets(response.headers.get("Location", "nowhere"))[:200]
        return PerflogError(
            f"{origin} redirects ({status}) to {target}, which is not followed; "
            "give the store's own address"
        )
    with translated_errors(response.url):
        body = next(response.iter_content(_MAX_ERROR_BODY), b"")
    try:
        reason = str(json.loads(body)["error"])[:1000]
    except (ValueError, LookupError, TypeError, RecursionError):
        reason = f"{str(response.reason)[:100]}; is that a perfstore?"
    passing = status in (408, 429) or status >= 500
    return (TryLaterError if passing else PerflogError)(f"{origin} answered {status}: {reason}")


@contextmanager
def translated_errors(url: str) -> Iterator[None]:
    """Translate the errors of requests and urllib3 into a `PerflogError` that names the cause."""
    try:
        yield
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise _translate(error, url) from error


def _translate(error: Exception, url: str) -> PerflogError:
    if isinstance(error, ValueError) and not isinstance(error, requests.JSONDecodeError):
        return UsageError(
            f"{without_secrets(url)} is not a store's address; give https://HOST[:PORT]"
        )
    origin, cause = _origin(url), _root_cause(error)
    if isinstance(error, requests.exceptions.ProxyError):
        reason = getattr(cause, "strerror", None) or cause
        return TryLaterError(f"cannot reach {origin} through the proxy: {reason}")
    if isinstance(cause, ssl.SSLCertVerificationError):
        return PerflogError(
            f"{origin} is not trusted: {cause.verify_message.rstrip('.')}; "
            "check the address, the CA directory and the clock"
        )
    if isinstance(cause, ssl.SSLError) and "EOF" not in str(cause) and cause.reason:
        reason = cause.reason.lower().replace("_", " ")
        if "alert" in reason and "internal error" not in reason:
            return PerflogError(
                f"{origin} refused the connection ({reason}); "
                "our certificate must be valid, and from a CA that the store trusts"
            )
        return PerflogError(f"no TLS connection to {origin} ({reason}); check the address")
    if isinstance(cause, (socket.timeout, urllib3.exceptions.TimeoutError)):
        return TryLaterError(f"{origin} did not answer in time")
    if isinstance(cause, (ssl.SSLError, ConnectionResetError, BrokenPipeError)):
        return TryLaterError(f"{origin} closed the connection without an answer")
    if isinstance(cause, OSError) and cause.strerror:
        return TryLaterError(f"cannot reach {origin}: {cause.strerror}")
    return TryLaterError(f"{origin} sent a broken reply ({type(cause).__name__})")


def _root_cause(error: BaseException) -> BaseException:
    """What requests and urllib3 have wrapped, in up to four layers."""
    while type(error).__module__.startswith(("requests", "urllib3")):
        inner = (getattr(error, "reason", None), *error.args, error.__cause__, error.__context__)
        found = next((item for item in inner if isinstance(item, BaseException)), None)
        if found is None:
            break
        error = found
    return error


def _origin(url: str | None) -> str:
    return without_secrets("://".join(urlsplit(url or "")[:2]))


def _read_whole(response: requests.Response, limit: int | None) -> None:
    body = io.BytesIO()
    for chunk in response.iter_content(2**16):
        body.write(chunk)
        if limit is not None and body.tell() > limit:
            response.close()
            raise PerflogError(
                f"{_origin(response.url)} sent a reply of over {limit} bytes; is that a perfstore?"
            )
    response._content = body.getvalue()


class _Connection(HTTPSConnection):
    def _new_conn(self) -> socket.socket:
        try:
            opened = dial(self._dns_host.strip("[]"), self.port, cast(float, self.timeout))
        except UnicodeError as error:  # A label of the name is empty or too long.
            raise urllib3.exceptions.LocationParseError(self.host) from error
        watch(opened.fileno())
        return opened

    def connect(self) -> None:
        super().connect()
        certificate = cast(ssl.SSLSocket, self.sock).getpeercert(binary_form=True)
        try:
            cast(ClientContext, self.ssl_context).refuse_revoked(certificate or b"")
        except PerflogError:
            self.close()
            raise

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.sock is not None:
            watch(self.sock.fileno())
        super().request(*args, **kwargs)


class _Pool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _Connection


class _Adapter(HTTPAdapter):
    """Connects with our context and nothing else. requests would add certifi's roots to it."""

    def __init__(self, context: ClientContext) -> None:
        super().__init__()
        self._context = context
        self.poolmanager.pool_classes_by_scheme = {"https": _Pool}

    def proxy_manager_for(self, proxy: str, **proxy_kwargs: Any) -> Any:
        if proxy.startswith("https:") and proxy not in self.proxy_manager:
            ours = self._context
            proxy_kwargs["proxy_ssl_context"] = trusting(ours.ca_dir, system_cas=ours.trusts_system)
        manager = super().proxy_manager_for(proxy, **proxy_kwargs)
        manager.pool_classes_by_scheme = {"https": _Pool}
        return manager

    def build_connection_pool_key_attributes(
        self, request: requests.PreparedRequest, verify: Any, cert: Any = None
    ) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, True)
        return host, {"ssl_context": self._context, "cert_reqs": "CERT_REQUIRED"}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        pass
