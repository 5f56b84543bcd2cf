"""The local store on a busy compute element: its first run, its later ones, and a long history.

`LOCAL_RATE` scales the host down. The default, 1, makes 5.5M records in 14 days.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.fleet.files import DAY, Period, host_name
from benchmarks.harness import ROOT, Result, budgeted, delivered
from perflog.internal.compression import zstd
from perforator.spool import new_name
from tests.support.commands import write_arcconf

#: A busy host of the simulated fleet, whose files are rotated every 15 minutes.
HOST, DAYS, PERIOD = 0, 14, 900
RATE = float(os.environ.get("LOCAL_RATE", 1))


def run(scratch: Path) -> Iterator[Result]:
    empty, busy = Site(scratch / "empty"), Site(scratch / "busy")
    start = int(time.time()) - 7 * PERIOD
    busy.write(start - DAYS * DAY, start, PERIOD)
    first, memory = busy.cost("findings", "--local")
    yield budgeted(f"The first run, {busy.records / 1e6:.1f}M records, memory", memory, 300, "MB")

    def later(name: str) -> float:
        nonlocal start
        job = busy.write(start, start := start + PERIOD, PERIOD)
        return busy.cost(*name.replace("ID", job).split())[0]

    usual = {name: later(name) for name in ("findings --local", "job --local ID", "local")}
    for name, cost in usual.items():
        work, idle = f"`perfstore {name}` 15 minutes later, CPU", empty.cost(*name.split())[0]
        yield Result(work, "the first run", cost, first, "s", 20)
        yield Result(work, "an empty directory", cost, idle, "s", 1 / 3)
    busy.write(start, start := start + PERIOD, PERIOD)
    cost, memory = busy.cost("refresh")
    yield Result("`perfstore refresh`, CPU", "0.5 % of a core", cost, PERIOD / 200, "s", 1)
    yield budgeted("The same, peak memory", memory, 300, "MB")

    busy.write(start - 10 * DAYS * DAY, start - (DAYS + 1) * DAY, DAY // 4)
    busy.cost("refresh")
    for name, cost in usual.items():
        work = f"`perfstore {name}` with ten times the history, CPU"
        yield Result(work, "14 days", later(name), cost, "s", 1 / 2)
    rows, _ = busy.start("summary", "--local", "--by=host", "--format=json").communicate()
    counted = sum(json.loads(row)["count"] for row in rows.splitlines())
    delivered("the local store", counted, busy.records)


class Site:
    def __init__(self, home: Path) -> None:
        self.spool, self.records = home / "perf" / "spool", 0
        self.spool.mkdir(parents=True)
        common = f"[common]\nhostname = {host_name(HOST)}\n"
        options = {"perflogdir": self.spool.parent, "perflog_timezone": "UTC"}
        self.config = write_arcconf(home / "arc.conf", common, **options)

    def write(self, since: int, until: int, period: int) -> str:
        """Add the files of this time to the spool, and return the id of a job in them."""
        for start in range(since, until, period):
            logged = Period(HOST, start, period, rate=RATE)
            for name, lines in logged.files():
                path = self.spool / f"{new_name(name.partition('.')[0])}.zst"
                path.write_bytes(zstd.compress(lines))
                self.records += lines.count(b"\n")
        return logged.job_ids[0]

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "perfstore", *arguments, "--config", self.config]
        return subprocess.Popen(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )

    def cost(self, *arguments: str) -> tuple[float, float]:
        """The CPU seconds and the peak megabytes of a command, or of the dashboard's start."""
        with self.start(*arguments) as process:
            said = process.stdout.readline()
            if arguments[0] == "local":
                process.terminate()
            process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if self.records:
            delivered(arguments[0], int(status == 0 and bool(said) != ("refresh" in arguments)), 1)
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000
