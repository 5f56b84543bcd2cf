"""Lines to read, and short ways to read them."""

import json
from zoneinfo import ZoneInfo

from perflog.internal.reading.parser import Parser, Rejected
from perflog.internal.records.record import Record
from tests.support.commands import SAMPLES

OSLO = ZoneInfo("Europe/Oslo")
CASES = [json.loads(line) for line in (SAMPLES / "lines.jsonl").read_text().splitlines()]

OWN = b"2026-12-25T08:53:47.123456Z, ce1, ARC 6.17.0, data, -, -, dtrthroughput, dtr=a, 1000 B/s\n"
TABBED = b"2016-02-29T16:04:27Z\tACCEPTED-PREPARING\tyS8LDm\t22045244 nS\n"
SCRIPT = b"[2026-12-25 09:53:47] scan-slurm-job, squeue -a -h -o %i:%T -t all -j: 12.078\n"

BLOCK = b"""\
=== Timestamp: ===
Fri Dec 25 09:53:55 CET 2026

=== ARC version: ===
arched version 6.17.0

=== fs types: ===
controldir fstype: ext4
sessiondir fstype: nfs

=== CPU info: ===
no. of CPUs: 2
processor\t: 0
model name\t: Example CPU @ 2.50GHz
power management:

processor\t: 1
model name\t: Example CPU @ 2.50GHz
power management:


=== Mem info: ===
MemTotal:        4000 kB
MemFree:         1000 kB
MemAvailable:    3000 kB
SwapTotal:        500 kB
SwapFree:         400 kB
HugePages_Total:    0

=== OS info: ===
Linux ce1 5.14.0-427.el9.x86_64 #1 SMP Wed May 1 19:11:28 UTC 2024 x86_64 x86_64 GNU/Linux
AlmaLinux release 9.4 (Seafoam Ocelot)
NAME="AlmaLinux"
PRETTY_NAME="AlmaLinux 9.4"

SUPPORT_END=2032-06-01
Linux version 5.14.0-427.el9.x86_64 (mockbuild@builder) #1 SMP Wed May 1 19:11:28 UTC 2024

"""


def parse(*pieces, zone=OSLO, modified=None):
    parser = Parser(zone, modified)
    items = [item for piece in pieces for item in parser.feed(piece)]
    return [*items, *parser.finish()]


def records(items):
    return [item for item in items if isinstance(item, Record)]


def rejected(items):
    return [item for item in items if isinstance(item, Rejected)]


def brief(data):
    """Each record's metric, parameters, value and unit. No line may be rejected."""
    items = parse(data if isinstance(data, bytes) else f"{data}\n".encode())
    assert rejected(items) == []
    return [record[-4:] for record in items]
