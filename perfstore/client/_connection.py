"""Asking a store over HTTPS, and reading its answers and its errors."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
import urllib3

from perflog.internal.errors import PerflogError, TryLaterError, UsageError
from perflog.internal.net.https import refusal

_CHUNK = 2**16
#: How long the store may stay silent. It sorts an answer before it sends the first line.
_TIMEOUT = 900.0


class Reply(NamedTuple):
    headers: Mapping[str, str]
    chunks: Iterator[bytes]

    def rows(self) -> Iterator[dict[str, Any]]:
        rest = b""
        for chunk in self.chunks:
            *lines, rest = (rest + chunk).split(b"\n")
            yield from map(_row, lines)
        if rest:
            yield _row(rest)


class Connection(NamedTuple):
    url: str
    session: requests.Session

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any],
        headers: Mapping[str, str] | None = None,
        timeout: float = _TIMEOUT,
    ) -> Iterator[requests.Response]:
        """Yield a 200 with its body unread."""
        with self.session.request(
            method, self.url + path, params=params, headers=headers, timeout=timeout, stream=True
        ) as response:
            if response.status_code != 200:
                error = refusal(response)
                if (path, response.status_code) == ("/v1/fetch", 503):  # It only says `notready`.
                    cause = f"no node has sent {params['metric']} yet"
                    raise type(error)(
                        f"{error}: {cause}; is `perforator agent` running on the nodes?"
                    )
                raise UsageError(str(error)) if response.status_code == 400 else error
            yield response

    def chunks(self, response: requests.Response) -> Iterator[bytes]:
        try:
            yield from response.iter_content(_CHUNK)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise TryLaterError(
                f"the answer from {self.url} broke off, so it is incomplete; try again"
            ) from error


def _row(line: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError) as error:
        raise PerflogError("the answer is not JSON; is that a perfstore?") from error


def checked_url(url: str | None) -> str:
    if not url:
        raise UsageError("no store is named; give its URL, or set PERFSTORE_URL")
    if "@" in url:  # The URL is left out of this message, since it may hold a password.
        raise UsageError("a store takes no user name or password; give https://HOST[:PORT]")
    try:
        parts = urlsplit(url)
        is_store = parts.scheme == "https" and parts.hostname and parts.port != 0
    except ValueError:
        is_store = False
    if not is_store or parts.query or parts.fragment:
        shown = re.sub(r"(?s)([?#]).*", r"\1...", url)  # What follows may be a token.
        raise UsageError(f"{shown} is not a store's address; give https://HOST[:PORT]")
    return url.rstrip("/")
