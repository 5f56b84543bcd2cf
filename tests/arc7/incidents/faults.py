"""The nine incidents, in the order in which they are caused."""

import os
import shutil
from collections.abc import Callable
from typing import NamedTuple

from tests.arc7.site import NODES, STORAGE, Site
from tests.interop.rigs.arex import CONTROLDIR

SESSIONDIR = "/var/spool/arc/sessiondir"
BATCH_COMMANDS = ("sbatch", "squeue")
_OLD_JOBS, _OLD_PREFIX = 20_000, "01d"


class Fault(NamedTuple):
    what: str
    diagnosis: str
    #: Takes the site, and whether to cause the fault or to repair it.
    switch: Callable[[Site, bool], None]
    #: For how many samples it lasts, and how many quiet ones follow. Twelve stand for an hour.
    samples: int
    quiet: int
    #: What the summary must name.
    culprit: str = ""


def _slow_batch_system(site, on):
    for command in BATCH_COMMANDS:
        site.sandbox.disturb(command, "sleep 2" if on else "")


def _broken_node(site, on):
    site.break_node(NODES[1], on)


def _partition_down(site, on):
    site.set_partition("DOWN" if on else "UP")


def _slow_source(site, on):
    site.set_storage(STORAGE[1], seconds=6 if on else 0)


def _failing_source(site, on):
    site.set_storage(STORAGE[1], status=503 if on else 200)


def _full_disk(site, on):
    # Jobs that are cleaned give a little back, which a full disk's other users would take.
    filler = f"{SESSIONDIR}/filler"
    fill = f"touch {filler}; while test -e {filler}; do cat /dev/zero >&3; sleep 0.3; done"
    if on:
        site.sandbox.start("filler", "sh", "-c", f"exec 3> {filler} 2> /dev/null; {fill}")
    else:
        site.sandbox.run("rm", filler)


def _old_jobs(site, on):
    """Each has the control files of a job that has really finished here."""
    control = site.sandbox.path(CONTROLDIR)
    if on:
        real = max(control.glob("finished/*.status"), key=os.path.getmtime).stem
        files = {kind: site.ce.control_file(real, kind) or "" for kind in ("local", "diag")}
    for number in range(_OLD_JOBS):
        status = control / f"finished/{_OLD_PREFIX}000{number:06}.status"
        if on:
            folder = control / f"jobs/{_OLD_PREFIX}/000/{number // 1000:03}/{number % 1000:03}"
            folder.mkdir(parents=True)
            for kind, text in files.items():
                (folder / kind).write_text(text)
            status.write_text("FINISHED")
        else:
            status.unlink()
    if not on:
        # The information provider may still be writing there.
        shutil.rmtree(control / f"jobs/{_OLD_PREFIX}", ignore_errors=True)


def _frozen_web_service(site, on):
    site.sandbox.shell(f"kill -{'STOP' if on else 'CONT'} $(cat /run/arched-arex-ws.pid)")


FAULTS = (
    Fault("sbatch and squeue take 2 s", "batch-slow", _slow_batch_system, 15, 20),
    Fault("a node has lost its software", "node-failing", _broken_node, 24, 22, NODES[1]),
    Fault("the partition is down", "jobs-not-starting", _partition_down, 39, 22),
    Fault("one source is slow", "storage-slow", _slow_source, 27, 26, STORAGE[1]),
    Fault("that source gives 503", "storage-failing", _failing_source, 21, 22, STORAGE[1]),
    Fault("A-REX is frozen", "arex-down", Site.freeze_arex, 9, 16),
    Fault("the session disk is full", "disk-full", _full_disk, 9, 16, SESSIONDIR),
    Fault(f"{_OLD_JOBS:,} old jobs", "controldir-large", _old_jobs, 39, 30),
    Fault("the web service is frozen", "service-down", _frozen_web_service, 5, 14),
)
