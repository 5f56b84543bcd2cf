"""Stores that hold a fleet's records.

`FLEET_SCALE=0.1` takes a tenth of the hosts, for a quick turn. `FLEET_CACHE=DIR` keeps the stores
for later runs. Delete one to have it made again.
"""

from __future__ import annotations

import http.client
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock
from urllib.parse import urlencode

from benchmarks.fleet.files import DAY, Period, host_name
from benchmarks.harness import ROOT, delivered
from perflog.internal.compression import zstd
from perflog.internal.protocol import OFFSET_HEADER
from perflog.internal.records.record import format_time
from perfstore.demo.authority import Authority
from perfstore.ingest.writer import ROUND_SECONDS
from tests.support.serving import client_context
from tests.support.store import StoreProcess

#: How often `perforator` runs.
ROUND = 900
SCALE = float(os.environ.get("FLEET_SCALE", 1))

#: A store is idle while it uses less than this share of a core.
_IDLE_SHARE, _IDLE_SECONDS = 0.01, 4
_LIBFAKETIME = "/usr/$LIB/faketime/libfaketimeMT.so.1"


class File(NamedTuple):
    name: str
    compressed: bytes
    lines: int


#: A host's name, and the files that it sends over one connection.
Visit = tuple[str, list[File]]


@dataclass(frozen=True)
class Fleet:
    """So many hosts over so many days, each logging at `rate` times a real host's rate."""

    hosts: int
    days: int
    rate: float
    #: The seconds that one file covers.
    period: int = DAY
    #: So many more hours follow, at the real rate and in uploads of the real size.
    hours: int = 0

    @property
    def name(self) -> str:
        return f"{self.hosts}-hosts-{self.days}d{self.hours}h-at-{self.rate:g}-by-{self.period}"

    def visits(self, end: int) -> Iterator[Visit]:
        recent = end - 3600 * self.hours
        yield from visits(self.hosts, recent - self.days * DAY, recent, self.period, self.rate)
        yield from visits(self.hosts, recent, end, ROUND, 1)


def scaled(hosts: int) -> int:
    return max(1, round(hosts * SCALE))


def visits(hosts: int, since: int, until: int, period: int, rate: float) -> Iterator[Visit]:
    """Each host in turn brings its files of one period, and then all come again."""
    for start in range(since, until, period):
        for number in range(hosts):
            logged = Period(number, start, min(period, until - start), rate)
            files = [
                File(f"{name}.{start}", zstd.compress(lines, 3), lines.count(b"\n"))
                for name, lines in logged.files()
            ]
            yield host_name(number), files


class MeasuredStore(StoreProcess):
    """`perfstore serve`, with its CPU time in view.

    With `now`, its clock starts at that Unix time, so that its latest records are the present.
    """

    def __init__(self, data: Path, scratch: Path, *options: str, now: int | None = None) -> None:
        directory = scratch / f"serving-{os.urandom(4).hex()}"
        self._now = datetime.fromtimestamp(now or time.time(), UTC)
        with self._dating_certificates():
            super().__init__(directory, Authority(directory / "ca"), *options, data=data)
        self._contexts = {}
        self._environment = os.environ | {"PYTHONPATH": str(ROOT)}
        if now:
            self._environment |= {
                "LD_PRELOAD": _LIBFAKETIME,
                "FAKETIME": f"{now - time.time():+.0f}",
                "FAKETIME_DONT_FAKE_MONOTONIC": "1",
                "FAKETIME_FORCE_MONOTONIC_FIX": "0",
                "NO_FAKE_STAT": "1",
            }

    def start(self) -> MeasuredStore:
        return super().start(env=self._environment)

    def cpu(self) -> float:
        """The store's CPU seconds so far, on all its threads."""
        return time.clock_gettime(~self.process.pid << 3 | 2)  # What clock_getcpuclockid gives.

    def settle(self, rounds: int = 0) -> float:
        """Wait for so many rounds of background work and until the store is idle. Returns `cpu`."""
        time.sleep(ROUND_SECONDS * rounds)
        before = -1.0
        while (now := self.cpu()) - before > _IDLE_SHARE * _IDLE_SECONDS:
            before = now
            time.sleep(_IDLE_SECONDS)
        return now

    def get(self, path: str, **params: str) -> tuple[float, str]:
        """What the store's CPU spends on a reader's request, and the answer."""
        with self.connection() as connection:
            before = self.cpu()
            connection.request("GET", f"{path}?{urlencode(params)}")
            reply = connection.getresponse()
            text = reply.read().decode(errors="replace")
            if reply.status != 200:
                raise SystemExit(f"{path} got {reply.status}: {text[-2000:]}")
            return self.cpu() - before, text

    def rows(self, path: str, **params: str) -> tuple[float, list[dict[str, Any]]]:
        cpu, text = self.get(path, **params)
        return cpu, [json.loads(line) for line in text.splitlines()]

    def upload(self, visits: Iterable[Visit]) -> int:
        """Send the files as `perforator` does. Returns how many records they hold."""
        records = 0
        for host, files in visits:
            with self.connection(host) as connection:
                for file in files:
                    path = f"/v1/perflogs/{file.name}"
                    connection.request("PUT", path, file.compressed, {OFFSET_HEADER: "0"})
                    reply = connection.getresponse()
                    receipt = json.loads(reply.read())
                    if reply.status != 201:
                        raise SystemExit(f"an upload got {reply.status}: {receipt}")
                    delivered("the store", receipt["records"], file.lines)
                    records += file.lines
        return records

    @contextmanager
    def connection(self, host: str | None = None) -> Iterator[http.client.HTTPSConnection]:
        """A new connection with a host's certificate, or by default with a reader's."""
        if host not in self._contexts:
            with self._dating_certificates():
                credential = self.authority.host(host) if host else self.reader
            self._contexts[host] = client_context(self, credential)
        options = {"timeout": 3600, "context": self._contexts[host]}
        with closing(http.client.HTTPSConnection("127.0.0.1", self.port, **options)) as connection:
            connection.connect()
            yield connection

    @contextmanager
    def _dating_certificates(self) -> Iterator[None]:
        with mock.patch("perfstore.demo.authority.datetime") as clock:
            clock.now.return_value = self._now
            yield


class History(NamedTuple):
    """A stopped store that holds a fleet's records up to the Unix time `end`."""

    data: Path
    end: int
    records: int

    def period(self, days: float, hours_earlier: int = 0) -> dict[str, str]:
        """`since` and `until` for its last `days`."""
        until = datetime.fromtimestamp(self.end - 3600 * hours_earlier, UTC)
        return {"since": format_time(until - timedelta(days)), "until": format_time(until)}

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.data.rglob("*") if path.is_file())


def uploaded(fleet: Fleet, scratch: Path) -> History:
    """A store to which the fleet has uploaded everything."""
    home = Path(os.environ.get("FLEET_CACHE", scratch), fleet.name)
    data, built = home / "data", home / "built.json"
    if not built.exists():
        shutil.rmtree(home, ignore_errors=True)
        end = (int(time.time()) // DAY - 1) * DAY + 3600 * fleet.hours
        with MeasuredStore(data, scratch) as store:
            records = store.upload(fleet.visits(end))
            store.settle(rounds=1)
        built.write_text(json.dumps([end, records]))
    return History(data, *json.loads(built.read_text()))
