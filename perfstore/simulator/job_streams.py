"""The records of a simulated compute element's jobs: when they end, and in each sample."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from perfstore.simulator.jobs import STAGES, Floats, Jobs
from perfstore.simulator.stream import Stream

#: Each of A-REX's states, with its first stage and its last.
_STATES = {
    "ACCEPTED": ("accepted", "accepted"),
    "PREPARING": ("stagein", "stagein"),
    "SUBMIT": ("submit", "submit"),
    "INLRMS": ("queue", "notice"),
    "FINISHING": ("stageout", "stageout"),
}
_BATCH_STATES = {"PENDING": "queue", "RUNNING": "run"}
_OLDEST_LISTED = 5
_QUEUE = {"lrms": "slurm", "queue": "grid"}
_FIRST_ID = 0x3A7C_0000_0000


def job_streams(jobs: Jobs, samples: Floats) -> Iterator[Stream]:
    """`samples` are the times at which the host was sampled."""
    ids = _FIRST_ID + 7919 * np.arange(len(jobs.accepted))
    yield from _ended(jobs, ids, (ends := jobs.end_of("stageout")) <= samples[-1], ends)
    for state, stage in _BATCH_STATES.items():
        count = _inside(jobs.start_of(stage), jobs.end_of(stage), samples)
        params = {"lrms": "slurm", "state": state}
        yield Stream("sysinfo", "batchjobs", params, "count", samples, count)
    for state, (first, last) in _STATES.items():
        yield from _unfinished(state, jobs.start_of(first), jobs.end_of(last), ids, samples)


def _ended(jobs: Jobs, ids: np.ndarray, is_over: np.ndarray, ends: Floats) -> Iterator[Stream]:
    def stream(name: str, unit: str, params: dict[str, str], values: Floats) -> Stream:
        system, metric = name.split()
        return Stream(system, metric, params, unit, ends, values, {"jobid": ids})

    ran = jobs.node != ""
    for stage in STAGES:
        timed = stream("arex jobstage", "s", {**_QUEUE, "stage": stage}, jobs.seconds[stage])
        timed = replace(timed, times=jobs.end_of(stage))
        yield timed.only(is_over & (ran | (jobs.seconds[stage] > 0)))
    for outcome, reason, has_node in sorted(set(zip(jobs.outcome, jobs.reason, ran, strict=True))):
        params = {**_QUEUE, "finishstate": outcome, **({"reason": reason} if reason else {})}
        whole = stream("arex jobturnaround", "s", params, np.round(ends - jobs.accepted))
        if has_node:
            params["exitcode"] = "0" if outcome == "completed" else "1"
            whole.ids.update(localid=(100_000 + np.arange(len(ids))).astype(str), node=jobs.node)
        yield whole.only(
            is_over & (jobs.outcome == outcome) & (jobs.reason == reason) & (ran == has_node)
        )
    came = (jobs.reason != "stagein").astype(float)
    for metric, unit, values in (
        ("storagetime", "s", came * jobs.seconds["stagein"]),
        ("storagebytes", "B", came * np.round(jobs.size)),
        ("storagefiles", "count", came),
        ("storagefailures", "count", 1 - came),
    ):
        moved = stream(f"data {metric}", unit, {"direction": "download"}, values)
        moved.ids["storage"] = jobs.storage
        yield moved.only(is_over)


def _inside(starts: Floats, ends: Floats, times: Floats) -> Floats:
    began, ended = (np.searchsorted(np.sort(each), times, "right") for each in (starts, ends))
    return (began - ended).astype(float)


def _unfinished(
    state: str, starts: Floats, ends: Floats, ids: np.ndarray, samples: Floats
) -> Iterator[Stream]:
    # A pair for each job and each sample that finds it in the state, by sample and then by age.
    first, end = np.searchsorted(samples, starts), np.searchsorted(samples, ends)
    job = np.repeat(np.arange(len(starts)), end - first)
    sample = first[job] + np.arange(len(job)) - np.searchsorted(job, job)
    order = np.lexsort((starts[job], sample))
    job, sample = job[order], sample[order]
    rank, ages = (
        np.arange(len(job)) - np.searchsorted(sample, sample),
        samples[sample] - starts[job],
    )
    oldest = np.zeros(len(samples))
    oldest[sample[rank == 0]] = np.round(ages[rank == 0])
    params = {"state": state}
    yield Stream("sysinfo", "arcjobs", params, "count", samples, _inside(starts, ends, samples))
    yield Stream("sysinfo", "oldestjob", params, "s", samples, oldest)
    listed = samples[sample], np.round(ages), {"jobid": ids[job]}
    yield Stream("sysinfo", "unfinishedjob", params, "s", *listed).only(rank < _OLDEST_LISTED)
