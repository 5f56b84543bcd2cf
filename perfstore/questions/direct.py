"""The client's methods on a store that is open in this process, for `--data` and `--local`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from itertools import chain

from perfstore.client import Client
from perfstore.client._connection import Reply
from perfstore.client._warnings import pass_on
from perfstore.questions.asking import Asked
from perfstore.questions.view import View


class DirectClient(Client):
    """Puts the same text to the same questions as a route does, and so gets the same answers.

    Live data needs a running store, so `fetch`, `watch` and `whoami` are not for this client.
    """

    def __init__(self, view: View) -> None:
        self._view, self._unfinished = view, ExitStack()

    def close(self) -> None:
        self._unfinished.close()

    @contextmanager
    def _request(self, method: str, path: str, params: Mapping[str, str]) -> Iterator[Reply]:
        headers, first, rest = Asked(method, path, params.items()).reply(self._view)
        # An answer that its caller stops reading must still end before the store closes.
        self._unfinished.callback(rest.close)
        with closing(rest):
            pass_on(headers)
            yield Reply(headers, chain([first], rest))
