"""What following 20,000 unfinished jobs adds to a sample of a large compute element."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Result, delivered, interleave
from perflog.internal.config.load import Config, load_config
from systemdata.probe import Probe
from systemdata.probes import all_probes
from systemdata.recording import take_sample

UNFINISHED = 20_000
FINISHED = 100_000
SUFFIXES = ("description", "diag", "errors", "grami", "input", "output", "proxy", "statistics")


def run(scratch: Path) -> Iterator[Result]:
    config = make_site(scratch)
    probes = all_probes(config)
    others = [probe for probe in probes if probe.name != "unfinished"]
    _sample(config, probes)  # The first run reads every job's batch id.
    submitted = (config.directory / "arex.perflog").read_text().count(", jobsubmitted, ")
    delivered("systemdata", submitted, UNFINISHED)
    cpu = interleave(
        {"with": partial(_sample, config, probes), "without": partial(_sample, config, others)}, 3
    )
    work = f"A sample with {UNFINISHED:,} unfinished and {FINISHED:,} finished jobs, CPU"
    yield Result(work, "only counting them", cpu["with"], cpu["without"], "s", target=0.8)


def make_site(scratch: Path) -> Config:
    """ARC 6's layout, which is the quicker to count. Links spare the disk as many inodes."""
    control = scratch / "control"
    for name in ("accepting", "processing", "finished", "restarting"):
        (control / name).mkdir(parents=True)
    for number in range(UNFINISHED + FINISHED):
        job = f"job.{number * 0x9E3779B97F4B % 16**12:K<54x}"
        where, state = ("processing", "INLRMS") if number < UNFINISHED else ("finished", "FINISHED")
        (status := control / where / f"{job}.status").write_text(state)
        for suffix in SUFFIXES:
            os.link(status, f"{control}/{job}.{suffix}")
        if number < UNFINISHED:
            (control / f"{job}.local").write_text(f"lrms=SLURM\nqueue=main\nlocalid={number}\n")
    squeue = scratch / "squeue"
    squeue.write_text(f"#!/bin/sh\nseq -f 'PENDING|%g|Priority' 0 {UNFINISHED - 1}\n")
    squeue.chmod(0o755)
    (scratch / "arc.conf").write_text(
        f"[arex]\ncontroldir = {control}\nsessiondir = {control}\n"
        f"[lrms]\nlrms = slurm\nslurm_bin_path = {scratch}\n"
        f"[custom:perflog]\nenable_perflog_reporting = yes\nperflogdir = {scratch}/perfdata\n"
    )
    return load_config(scratch / "arc.conf")


def _sample(config: Config, probes: list[Probe]) -> float:
    started = time.process_time()
    results = take_sample(config, probes)
    seconds = time.process_time() - started
    counted = (v.value for result in results for v in result.values if v.metric == "arcjobs")
    delivered("systemdata", int(sum(counted)), UNFINISHED + FINISHED)
    return seconds
