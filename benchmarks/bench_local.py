"""`perfstore findings --local` on the two weeks of files that a compute element keeps."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.fleet.files import Period, host_name
from benchmarks.harness import Result, command_cpu, delivered
from perflog.internal.compression import zstd
from perforator.spool import new_name
from tests.support.commands import write_arcconf

#: An ordinary host of the simulated fleet, whose files are rotated every 15 minutes.
HOST, DAYS, PERIOD = 1, 14, 900


def run(scratch: Path) -> Iterator[Result]:
    records, config = write_spool(scratch)
    ours, said = command_cpu("perfstore", "findings", "--local", "--config", config)
    delivered("findings", int("Nothing slowed" in said), 1)
    theirs, rows = command_cpu("perflog", "summary", "--format=json", "--config", config)
    delivered("summary", sum(json.loads(row)["count"] for row in rows.splitlines()), records)
    work = f"`perfstore findings --local`, {records / 1e6:.1f}M records, CPU"
    yield Result(work, "`perflog summary`", ours, theirs, "s")


def write_spool(scratch: Path) -> tuple[int, Path]:
    """Returns the number of records, and the host's arc.conf."""
    (spool := scratch / "perf" / "spool").mkdir(parents=True)
    now, records = int(time.time()), 0
    for start in range(now - DAYS * 86400, now, PERIOD):
        for name, lines in Period(HOST, start, PERIOD, rate=1).files():
            path = spool / f"{new_name(name.partition('.')[0])}.zst"
            path.write_bytes(zstd.compress(lines))
            records += lines.count(b"\n")
    common = f"[common]\nhostname = {host_name(HOST)}\n"
    options = {"perflogdir": spool.parent, "perflog_timezone": "UTC"}
    return records, write_arcconf(scratch / "arc.conf", common, **options)
