"""Whether this host's own web service answers.

The request goes to the loopback address, since the name in `wsurl` may be shared with other hosts.
It shows no certificate, and asks for a path outside A-REX's. So ARC's listener, TLS and HTTP all
have to work, but no user is mapped and no job is touched. ARC logs it, and answers 404.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from systemdata.probe import Context, NoDataError, Probe, ProbeError, Value

if TYPE_CHECKING:
    import http.client

_PATH = "/arc-perflog-probe"
#: Of the probe's time, this share is left for telling that no answer came.
_SPARE_SHARE = 0.1


def _measure(context: Context) -> Iterator[Value]:
    arc = context.config.arc
    if "arex/ws" not in arc.blocks:
        raise NoDataError("arc.conf has no [arex/ws]")
    import http.client  # A host with no web service need not pay for these.
    import ssl

    seconds = context.time_left() * (1 - _SPARE_SHARE)
    connection = _connection(arc.value("wsurl", "arex/ws") or "https://", seconds)
    started, fault = time.perf_counter(), ""
    try:
        connection.request("HEAD", _PATH, headers={"Connection": "close"})
        connection.getresponse()
    except ssl.SSLError as error:
        # An alert is an answer: early releases of ARC 6 turn away a client with no certificate.
        fault = "" if "ALERT" in (error.reason or "") else error.reason or "TLS failed"
    except (OSError, http.client.HTTPException) as error:
        fault = getattr(error, "strerror", None) or type(error).__name__
    finally:
        connection.close()
    yield from _outcome(time.perf_counter() - started, fault)


def _connection(url: str, seconds: float) -> http.client.HTTPConnection:
    import http.client
    import ssl

    try:
        address = urlsplit(url)
        port = address.port
    except ValueError:
        raise ProbeError("wsurl in [arex/ws] has no valid port") from None
    if address.scheme == "http":
        return http.client.HTTPConnection("127.0.0.1", port, timeout=seconds)
    # Nothing is sent or believed, so it does not matter who answers.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return http.client.HTTPSConnection("127.0.0.1", port, timeout=seconds, context=tls)


def _outcome(seconds: float, fault: str = "timeout") -> Iterator[Value]:
    yield Value("wsanswered", int(not fault), "count", {"reason": fault} if fault else {})
    yield Value("wslatency", seconds, "s", {})


PROBE = Probe("webservice", ("wsanswered", "wslatency"), _measure, on_timeout=_outcome)
