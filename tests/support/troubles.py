"""Hosts with one kind of trouble each, for the tests of the incidents' pages."""

import random

from tests.support.scene import publish, publish_host

DISK, NODE, FAILING = "disk.example", "nodes.example", "failing.example"
#: One has only a slowdown too small to feel. The other was slow for 70 minutes, two days ago.
MINOR, BRIEF = "minor.example", "brief.example"
BROKEN_NODE, FULL_PATH = "wn3", "/grid/session"


def publish_full_disk(store, host, left=4e7):
    """Its session directory filled three hours ago, soon after an edit of arc.conf."""
    place, facts = {"role": "session", "path": FULL_PATH}, []
    for ago in range(1, 12 * 60, 5):
        free = max(left, 4e11 * min(1, (ago - 180) / 30))
        facts += [
            (ago, "sysinfo", "diskfree", place, free, "B"),
            (ago, "sysinfo", "diskused", place, 1e12 - free, "B"),
        ]
    edit = {"kind": "config", "scope": "[arex] defaultttl"}
    publish(store, host, *facts, (240, "sysinfo", "hostchange", edit, 1, "count"))


def publish_troubles(store):
    publish_full_disk(store, DISK)
    publish_host(store, MINOR, slowed=(5, 0), hours=(40, 0), scan=0.0001)
    publish_host(store, BRIEF, slowed=(49 + 1 / 6, 48), hours=(120, 0))

    ends = []
    for number, ago in enumerate(range(20 * 60, 0, -2)):
        job = {"jobid": f"job{number}", "lrms": "slurm", "queue": "grid", "node": f"wn{number % 5}"}
        job["finishstate"] = "completed"
        if job["node"] == BROKEN_NODE and ago <= 240:
            job |= {"finishstate": "failed", "reason": "exit", "exitcode": "127"}
        ends.append((ago, "arex", "jobturnaround", job, 600 + number % 7, "s"))
    publish(store, NODE, *ends)

    chance, calls = random.Random(1), []
    for ago in range(40 * 60, 0, -2):
        call = {"lrms": "slurm", "command": "squeue"} | ({"exit": "1"} if ago <= 240 else {})
        calls.append((ago, "backends", "lrmscalltiming", call, chance.uniform(0.07, 0.09), "s"))
        calls.append((ago, "arex", "SCAN-JOBS", {}, chance.uniform(0.04, 0.06), "s"))
    publish(store, FAILING, *calls)
