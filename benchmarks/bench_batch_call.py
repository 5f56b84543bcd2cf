"""What the hooks add to one call to the batch system, against the same call without them."""

from __future__ import annotations

import os
import pwd
import shutil
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import ROOT, Result, delivered, interleave

CALLS = 50
ALLOWED_MS = 5
LOOP = f'for ((n = 0; n < {CALLS}; n++)); do "$0" -a -h -o %i:%T -t all -j 1,2,3; done'


def run(scratch: Path) -> Iterator[Result]:
    _install(scratch)
    timed = scratch / "mirror/perflog/bin/sbatch"
    pipe = os.open(scratch / "channel/pipe", os.O_RDWR | os.O_NONBLOCK)
    log = scratch / "backends.perflog"

    def from_submit_script() -> float:
        cost = _milliseconds(timed, "submit 11e341249869")
        delivered("the channel", os.read(pipe, 2**20).count(b"lrmscalltiming"), CALLS)
        return cost

    def from_scanner() -> float:
        cost = _milliseconds(timed, "scan ")
        delivered("the scanner", log.read_bytes().count(b"lrmscalltiming"), CALLS)
        log.unlink()
        return cost

    contestants = {"a submit script": from_submit_script, "the scanner": from_scanner}
    bare = partial(_milliseconds, scratch / "bin/sbatch", "")
    costs = interleave({**contestants, "bare": bare}, rounds=10)
    os.close(pipe)
    for caller in contestants:
        added = costs[caller] - costs["bare"]
        yield Result(
            f"Added to a batch call from {caller}", "the limit", added, ALLOWED_MS, "ms", 1
        )


def _install(scratch: Path) -> None:
    """Install the hooks for a Slurm whose `sbatch` is `true`."""
    (scratch / "usr/share/arc").mkdir(parents=True)
    (scratch / "bin").mkdir()
    shutil.copy("/bin/true", scratch / "bin/sbatch")
    (scratch / "arex.cfg").write_text(f"[lrms]\nlrms=slurm\nslurm_bin_path={scratch}/bin\n")
    options = {
        "arc": scratch / "usr",
        "config": scratch / "arex.cfg",
        "perflogdir": scratch,
        "mirror": scratch / "mirror",
        "channel": scratch / "channel",
        "user": pwd.getpwuid(os.getuid()).pw_name,
        "trial-uid": os.getuid(),
        "scripts": "yes",
        "provider": "no",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    subprocess.run(["perl", ROOT / "etc/arex-hooks/install.pl", *flags], check=True)


def _milliseconds(program: Path, caller: str) -> float:
    began = time.perf_counter()
    subprocess.run(["/bin/bash", "-ec", LOOP, program], env={"_PERFLOG_CALLER": caller}, check=True)
    return (time.perf_counter() - began) / CALLS * 1e3
