"""Reads real job logs, and scores the incidents of a host with a planted fault."""

from __future__ import annotations

import csv
import gzip
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np

from perfstore.findings import Incident
from perfstore.simulator import Simulation
from perfstore.simulator.jobs import JobLog
from tests.support.playing import Player, alerting

#: The time within which each diagnosis is to be named. One that is missing has until the end.
WITHIN_HOURS = {
    **dict.fromkeys(("arex-down", "service-down", "filesystem-slow", "certificate", "clock"), 0.5),
    **dict.fromkeys(("node-failing", "batch-slow"), 1),
    **dict.fromkeys(("jobs-stuck", "submission-failing", "storage-slow", "storage-failing"), 2),
    **dict.fromkeys(("infosys-slow", "host-silent"), 2),
    "disk-full": 0.25,
    "jobs-not-starting": 4,
    "jobs-failing": 6,
    "no-jobs": 72,
}


def read_logs(directory: Path) -> Iterator[tuple[str, JobLog]]:
    for path in sorted(directory.glob("*.csv.gz")):
        with gzip.open(path, "rt") as file:
            rows = sorted(csv.DictReader(file), key=lambda row: int(row["submitted"]))
        times = (np.array([float(row[key]) for row in rows]) for key in JobLog._fields[:3])
        yield (
            path.name.split(".")[0],
            JobLog(*times, np.array([r["outcome"] for r in rows], object)),
        )


def between(log: JobLog, since: float, until: float) -> JobLog:
    kept = (log.submitted >= since) & (log.submitted < until)
    return JobLog(*(column[kept] for column in log))


def planted_marks(player: Player, host: Simulation) -> tuple[dict[str, bool], list[Incident]]:
    """Whether the fault was named in time, and whether it made one incident in the end."""
    truth = host.truth
    assert truth.onset and truth.diagnosis
    known = {each.head.incident for each in player.until(truth.onset - timedelta(minutes=10))}
    within = timedelta(hours=WITHIN_HOURS.get(truth.diagnosis, 24))
    named = any(
        each.head.diagnosis == truth.diagnosis and truth.params.items() <= each.head.params.items()
        for each in player.until(min(truth.onset + within, host.end))
    )
    new = [each for each in alerting(player.until(host.end)) if each.head.incident not in known]
    return {truth.diagnosis: named, **({"one": len(new) == 1} if new else {})}, new
