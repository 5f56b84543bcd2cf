"""`perforator` against rsyslog, with ten times the spool files, and with a 1 GB backlog."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks import rsyslog
from benchmarks.harness import Result, delivered, peak_bytes
from benchmarks.store_work import RECORDS, own_lines
from perfstore.demo.authority import Authority
from tests.support.commands import argv
from tests.support.site import HOUR, Site, age
from tests.support.store import StoreProcess

BACKLOG = 10**9
SPOOL_FILES = 150
ROUNDS = 3

_sites = count()


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def run(scratch: Path) -> Iterator[Result]:
    records, authority = own_lines(scratch), Authority(scratch / "ca")
    for index, part in enumerate((_against_rsyslog, _ten_times_the_files, _large_backlog)):
        with StoreProcess(scratch / f"store{index}", authority) as store:
            yield from part(records, store, scratch)


def _against_rsyslog(records: Path, store: StoreProcess, scratch: Path) -> Iterator[Result]:
    ours, theirs = [], []
    for _ in range(ROUNDS):
        forwarded = rsyslog.forward(records, RECORDS, scratch)
        delivered("rsyslog", forwarded.lines, RECORDS)
        theirs.append((forwarded.cpu_seconds, forwarded.wire_bytes / RECORDS))
        site = _new_site(store, scratch)
        shutil.copy(records, site.directory / "arex.perflog")
        with _counting_relay(store.port) as (port, sizes):
            site.configure(perflog_url=f"https://127.0.0.1:{port}")
            cost = _perforator(site)
        delivered("perforator", site.at_store()["records"], RECORDS)
        ours.append((cost.cpu_seconds, sum(sizes) / RECORDS))
        shutil.rmtree(site.directory)
    (our_cpu, our_bytes), (their_cpu, their_bytes) = min(ours), min(theirs)
    yield Result("Publish 1M records, CPU", "rsyslog", our_cpu, their_cpu, "s", 4)
    yield Result("The same, on the wire", "rsyslog", our_bytes, their_bytes, "B a record", 6)


def _ten_times_the_files(records: Path, store: StoreProcess, scratch: Path) -> Iterator[Result]:
    """Rotate, publish and bundle files of ten records each, as a watched file leaves them."""
    costs = []
    for files in (SPOOL_FILES, 10 * SPOOL_FILES):
        site = _new_site(store, scratch)
        with records.open("rb") as source:
            for index in range(files):
                lines = b"".join(source.readline() for _ in range(10))
                age(site.write(lines, f"system{index}.perflog"), 2 * HOUR)
        costs.append(_perforator(site))
        delivered("perforator", site.at_store()["records"], 10 * files)
    work, peer = f"Publish {10 * SPOOL_FILES:,} spool files", f"{SPOOL_FILES} files"
    few, many = costs
    yield Result(work, peer, many.seconds, few.seconds, "s", 1 / 12)
    yield Result("The same, CPU", peer, many.cpu_seconds, few.cpu_seconds, "s", 1 / 12)


def _large_backlog(records: Path, store: StoreProcess, scratch: Path) -> Iterator[Result]:
    site, copies = _new_site(store, scratch), -(-BACKLOG // records.stat().st_size)
    with (site.directory / "arex.perflog").open("wb") as backlog:
        for _ in range(copies):
            with records.open("rb") as source:
                shutil.copyfileobj(source, backlog)
    age(site.directory / "arex.perflog", 2 * HOUR)  # So that the run compresses it too.
    ours = _perforator(site).peak_bytes
    delivered("perforator", site.at_store()["records"], copies * RECORDS)
    yield Result("Peak memory of `perforator`, 1 GB backlog", "its limit", ours / 1e6, 100, "MB", 1)
    taken = peak_bytes(store.process.pid) / 1e6
    yield Result("Peak memory of the store, taking it", "its limit", taken, 1000, "MB", 1)


def _new_site(store: StoreProcess, scratch: Path) -> Site:
    return Site(scratch / f"site{next(_sites)}", store)


def _perforator(site: Site) -> Cost:
    """One whole run of the command, start-up included."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(argv("perforator", "--config", site.arcconf))
    # Not from wait4, whose peak includes that of the process that started it.
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max(peak, peak_bytes(process.pid))
        time.sleep(0.01)
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"perforator ended with status {process.returncode}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)


@contextmanager
def _counting_relay(port: int) -> Iterator[tuple[int, list[int]]]:
    """Pass one connection on to `port`. Yield our own port, and the sizes that go either way."""
    sizes: list[int] = []

    def pipe(source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while chunk := source.recv(2**20):
                sizes.append(len(chunk))
                target.sendall(chunk)

    def relay() -> None:
        with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
            threading.Thread(target=pipe, args=[far, near], daemon=True).start()
            pipe(near, far)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield listener.getsockname()[1], sizes
