"""From an exception in a handler to a status and a JSON body, `{"error": "..."}`."""

from __future__ import annotations

import errno
import logging
import math
from typing import Any

from aiohttp import web

from perflog.internal.errors import PerflogError, TryLaterError, UsageError
from perfstore.archive.space import ShortOfSpace

log = logging.getLogger(__name__)

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Refusal(Exception):
    """Raise this in a handler to answer with `status`. `fields` join the error in the JSON."""

    def __init__(
        self, status: int, error: str, *, retry_after: float | None = None, **fields: Any
    ) -> None:
        super().__init__(error)
        self.status = status
        self.headers = {"Retry-After": str(math.ceil(retry_after))} if retry_after else {}
        self._fields = fields

    def response(self) -> web.Response:
        body = {"error": str(self), **self._fields}
        return web.json_response(body, status=self.status, headers=self.headers)


def as_refusal(error: Exception) -> Refusal:
    """The answer to what a handler raised. A fault of the store's own is also logged."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, web.HTTPException):
        stock = error.text in (None, f"{error.status}: {error.reason}")
        refusal = Refusal(error.status, error.reason.lower() if stock else str(error.text))
        for name in ("Allow", "Retry-After"):
            if name in error.headers:
                refusal.headers[name] = error.headers[name]
        return refusal
    if isinstance(error, UsageError):
        return Refusal(400, str(error))
    if isinstance(error, TryLaterError):
        return Refusal(503, str(error), retry_after=10)
    if isinstance(error, (ConnectionError, web.RequestPayloadError)):
        return Refusal(400, "the request was cut off")
    if isinstance(error, ShortOfSpace):
        return Refusal(507, str(error), retry_after=300)
    if isinstance(error, OSError) and error.errno in _DISK_FULL:
        return Refusal(507, f"the store cannot write: {error.strerror}", retry_after=300)
    expected = isinstance(error, (PerflogError, OSError))
    log.error("a request failed: %s", error, exc_info=None if expected else error)
    return Refusal(500, "the store failed; its operator can find the cause in its log")
