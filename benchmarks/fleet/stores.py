"""Stores that hold a fleet's records, in the last release and in the working tree."""

from __future__ import annotations

import http.client
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.fleet.files import DAY, Period, host_name
from benchmarks.harness import delivered
from perflog.internal.compression import zstd
from perflog.internal.protocol import OFFSET_HEADER
from perfstore.demo.authority import Authority
from tests.support.serving import client_context
from tests.support.store import StoreProcess

#: How often `perforator` runs.
ROUND = 900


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

    @property
    def name(self) -> str:
        return f"{self.hosts}-hosts-{self.days}-days-at-{self.rate:g}-by-{self.period}"

    def history(self, end: int) -> Iterator[Visit]:
        return visits(self.hosts, end - self.days * DAY, end, self.period, self.rate)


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
    """`perfstore serve` from the source in `tree`, or by default from the working tree."""

    def __init__(self, data: Path, scratch: Path, *options: str, tree: Path | None = None) -> None:
        directory = scratch / f"serving-{os.urandom(4).hex()}"
        super().__init__(directory, Authority(directory / "ca"), *options, data=data)
        self._source = {"cwd": tree, "env": {**os.environ, "PYTHONPATH": str(tree)}} if tree else {}
        self._contexts = {}

    def start(self) -> MeasuredStore:
        return super().start(**self._source)

    def cpu(self) -> float:
        """The store's CPU seconds so far, on all its threads."""
        return sum(psutil.Process(self.process.pid).cpu_times()[:4])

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
            credential = self.authority.host(host) if host else self.reader
            self._contexts[host] = client_context(self, credential)
        options = {"timeout": 3600, "context": self._contexts[host]}
        with closing(http.client.HTTPSConnection("127.0.0.1", self.port, **options)) as connection:
            connection.connect()
            yield connection


class History(NamedTuple):
    """A stopped store that holds a fleet's history, which ends at the Unix time `end`."""

    data: Path
    end: int
    records: int
    #: The store's CPU seconds for taking it in.
    cpu: float


def history(fleet: Fleet, end: int, cache: Path, scratch: Path, tree: Path | None) -> History:
    """Build the store, unless `cache` has it from an earlier run. That run's `end` then holds."""
    home = cache / f"{fleet.name}-{tree.name if tree else 'ours'}"
    facts = home / "built.json"
    if not facts.exists():
        shutil.rmtree(home, ignore_errors=True)
        with MeasuredStore(home / "data", scratch, tree=tree) as store:
            before = store.cpu()
            records = store.upload(fleet.history(end))
            cpu = store.cpu() - before
        facts.write_text(json.dumps({"end": end, "records": records, "cpu": cpu}))
    return History(home / "data", **json.loads(facts.read_text()))
