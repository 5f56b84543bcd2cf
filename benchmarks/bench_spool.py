"""`perflog summary --since 1h` on a compute element whose store has been away for two days."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from benchmarks.harness import (
    Result,
    budgeted,
    command_cpu,
    delivered,
)
from perflog.internal.compression import zstd
from perforator.spool import new_name

RECORDS = 5_000_000
#: A file is rotated every 15 minutes.
FILES, PERIOD = 192, 900
EACH = RECORDS // FILES


def run(scratch: Path) -> Iterator[Result]:
    (spool := scratch / "perf" / "spool").mkdir(parents=True)
    now = int(time.time())
    for end in range(now, now - FILES * PERIOD, -PERIOD):
        path = spool / f"{new_name('arex')}.zst"
        path.write_bytes(zstd.compress(_lines(end)))
        os.utime(path, (end, end))
    with mock.patch.dict(os.environ, PERFLOG_DIR=str(spool.parent), ARC_CONFIG=os.devnull):
        cpu, row = command_cpu("perflog", "summary", f"--since=@{now - 3600}", "--format=json")
    delivered("perflog summary", json.loads(row)["count"], 4 * EACH)
    yield budgeted("`perflog summary --since 1h`, 5M records in the spool, CPU", cpu, 1, "s")


def _lines(end: int) -> bytes:
    start = end - PERIOD
    stamps = [time.strftime("%FT%TZ", time.gmtime(second)) for second in range(start, end)]
    return "".join(
        f"{stamps[n * PERIOD // EACH]}\tACCEPTED-PREPARING\t{end:x}{n:x}\t{n * 7919 % 10**7} ns\n"
        for n in range(EACH)
    ).encode()
