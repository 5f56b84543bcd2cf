"""The client's end of a watch: server-sent events, resumed for as long as it takes."""

from __future__ import annotations

import json
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import Any, NamedTuple, Union

import requests
import urllib3

from perflog.internal.errors import PerflogError, TryLaterError
from perflog.internal.net.pauses import pause_after
from perflog.internal.records.record import Record, parse_time

#: The store sends something every 5 s, so a longer silence is a dead connection.
WATCH_TIMEOUT = 30.0

_FIRST_PAUSE = 0.25
_MAX_PAUSE = 15.0
_CHUNK = 2**16
_CHUNKS_AHEAD = 8


class Sample(NamedTuple):
    """One metric on every node: the answer of a fetch, and the store's time."""

    time: datetime
    metric: str
    unit: str | None
    sum: float | None
    partial: bool
    nodes: dict[str, dict[str, Any]]


class Notice(NamedTuple):
    """A message about the watch itself, and not a measurement."""

    #: `caught-up`, `missed` or `disconnected`.
    kind: str
    message: str


Item = Union[Record, Sample, Notice]
#: Opens the stream, given the headers that resume it.
Connect = Callable[[dict[str, str]], AbstractContextManager[requests.Response]]


def watch_items(connect: Connect, timeout: float | None) -> Generator[list[Item], None, None]:
    """Whatever has arrived, or an empty list after `timeout` seconds of nothing."""
    listener = _Listener(connect)
    try:
        while True:
            try:
                arrived = listener.arrivals.get(timeout=timeout)
            except queue.Empty:
                arrived = []
            if isinstance(arrived, Exception):
                raise arrived
            yield arrived
    finally:
        listener.stop()


class _Listener:
    """Reads in a thread, because a response cannot be read further once a read has timed out."""

    def __init__(self, connect: Connect) -> None:
        # Bounded, so that a slow caller lags at the store and not in this process's memory.
        self.arrivals: queue.Queue[list[Item] | Exception] = queue.Queue(_CHUNKS_AHEAD)
        self._connect = connect
        self._cursor: str | None = None
        self._response: requests.Response | None = None
        self._stopping = threading.Event()
        threading.Thread(target=self._run, name="perfstore watch", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        with suppress(queue.Empty):  # The thread may be blocked on a full queue.
            while True:
                self.arrivals.get_nowait()
        with suppress(OSError, RuntimeError, ValueError):
            if self._response is not None:
                self._response.raw.shutdown()

    def _run(self) -> None:
        failures = 0
        while not self._stopping.is_set():
            try:
                for items in self._listen():
                    if self._stopping.is_set():
                        return
                    if items:  # Even a store that fails each time sends a heartbeat first.
                        failures = 0
                        self.arrivals.put(items)
            except Exception as error:
                # A store that was never reached is more likely a mistake than an outage.
                if not isinstance(error, TryLaterError) or self._cursor is None:
                    self.arrivals.put(error)
                    return
                if not failures:
                    self.arrivals.put([Notice("disconnected", f"{error}; resuming")])
                self._stopping.wait(pause_after(failures, _FIRST_PAUSE, _MAX_PAUSE))
                failures += 1

    def _listen(self) -> Iterator[list[Item]]:
        with self._connect({"Last-Event-ID": self._cursor} if self._cursor else {}) as response:
            self._response = response
            if response.headers.get("Content-Type", "").split(";")[0] != "text/event-stream":
                raise PerflogError("the answer is not a stream of events; is that a perfstore?")
            rest = b""
            with suppress(requests.RequestException, urllib3.exceptions.HTTPError):
                for chunk in response.iter_content(_CHUNK):
                    *events, rest = (rest + chunk).split(b"\n\n")
                    yield list(self._items(events))
        raise TryLaterError("the connection to the store was lost")

    def _items(self, events: Iterable[bytes]) -> Iterator[Item]:
        for event in events:
            try:
                fields = dict(line.partition(": ")[::2] for line in event.decode().split("\n"))
                item = _item(fields.get("event"), json.loads(fields.get("data", "{}")))
            except (ValueError, LookupError, TypeError) as error:
                raise PerflogError("the store sent an event that cannot be read") from error
            self._cursor = fields.get("id", self._cursor)
            if item:
                yield item


def _item(name: str | None, data: dict[str, Any]) -> Item | None:
    """`None` for a heartbeat, or for an event from a later version of the store."""
    if name == "record":
        return Record.from_dict(data)
    if name == "sample":
        return Sample(parse_time(data["time"]), *(data[field] for field in Sample._fields[1:]))
    if name == "caught-up":
        return Notice(name, "all stored records have been sent")
    return Notice(name, data["message"]) if name == "missed" else None
