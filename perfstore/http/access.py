"""Who is asking. Each call checks again, so that a long stream notices a revocation or a ban."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from aiohttp import web

from perflog.internal.protocol import HOST_HEADER
from perfstore.http.errors import Refusal
from perfstore.http.keys import INCIDENTS, STORE, TRUST
from perfstore.questions.asking import QUESTIONS
from perfstore.questions.view import View
from perfstore.trust.policy import Caller, Peer, Untrusted

_PEER: web.RequestKey[Peer | None] = web.RequestKey("peer")
_LOCAL_USER = Caller("the local UI", "", "person", name=None, names=(), is_reader=True)
# Any port, because an SSH tunnel may have another at its near end.
_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?", re.I | re.A)
_ONLY_READS = "the local UI can only read, mute and accept"
_CANNOT_UPLOAD = {
    "host": "is a host certificate with no host name in it; a wildcard does not count",
    "person": "is a personal certificate; uploading takes a host certificate",
    "robot": "is a robot certificate; the store's operator must map it to a host name",
}


@dataclass(frozen=True)
class Uploader(Caller):
    """A caller who may upload. `name` may be a service alias, and `names[0]` is the machine's."""

    name: str


def identify(request: web.Request, peer: Peer | None) -> None:
    """Note who opened the request's connection, which may be gone when a handler asks.

    `None` is a user of the local UI, who has no certificate.
    """
    request[_PEER] = peer


def subject(request: web.Request) -> str:
    """The caller's subject for the log, whether or not the caller is trusted."""
    if _PEER not in request:
        return "a client that has left"
    peer = request[_PEER]
    return (peer or _LOCAL_USER).subject


def is_local(request: web.Request) -> bool:
    """Whether the request came through the plain port on loopback."""
    return _PEER in request and request[_PEER] is None


def caller(request: web.Request) -> Caller:
    """The trusted caller, or a 403."""
    if _PEER not in request:
        raise Refusal(400, "the request was cut off")
    peer = request[_PEER]
    if peer is None:
        return _local_user(request)
    try:
        return request.app[TRUST].judge(peer)
    except Untrusted as error:
        raise Refusal(403, str(error)) from None


def require_reader(request: web.Request) -> Caller:
    found = caller(request)
    if found.barred:
        remedy = "ask the store's operator to run fetch-crl"
        raise Refusal(403, f"{found.barred}, so its certificates may not read; {remedy}")
    if not found.is_reader:
        remedy = f"ask the store's operator to add this line to the readers file: {found.subject}"
        raise Refusal(403, f"not a reader; {remedy}")
    return found


def view(request: web.Request) -> View:
    """The store as the caller may see it: all for a reader, and its own names for a host."""
    found = caller(request)
    if found.name is None or found.barred:
        require_reader(request)
    names = None if found.is_reader else found.names
    return View(request.app[STORE], names, request.app[INCIDENTS], found.subject)


def refuse_cross_site(request: web.Request) -> None:
    """A browser presents its user's certificate, whichever page has made the request."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    own = f"{request.scheme}://{request.host}"
    if site not in (None, "same-origin") or origin not in (None, own):
        raise Refusal(403, "a page of another site may change nothing here")


def require_host(request: web.Request) -> Uploader:
    found = caller(request)
    if found is _LOCAL_USER:
        raise Refusal(403, _ONLY_READS)
    if found.name is None:
        raise Refusal(403, f"{found.subject} {_CANNOT_UPLOAD[found.kind]}")
    machine = request.headers.get(HOST_HEADER, "").strip().lower()
    names = tuple(sorted(found.names, key=lambda name: name != machine))
    return Uploader(**vars(replace(found, names=names)))


def _local_user(request: web.Request) -> Caller:
    # A web page can point its own name at 127.0.0.1, but the browser still sends that name.
    if not _LOOPBACK_HOST.fullmatch(request.headers.get("Host", "")):
        raise Refusal(403, "the local UI answers only as localhost or 127.0.0.1")
    if request.method not in ("GET", "HEAD") and (request.method, request.path) not in QUESTIONS:
        raise Refusal(403, _ONLY_READS)
    return _LOCAL_USER
