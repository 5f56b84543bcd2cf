"""Finds that most of a host's jobs fail, or that the batch system refuses them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from perfstore.findings.arrays import Floats, Mask, running_total
from perfstore.findings.history import HOUR
from perfstore.findings.jobs import tuning
from perfstore.findings.jobs.culprits import commonest, has_outcome
from perfstore.findings.jobs.watch import Watch, trailing
from perfstore.findings.model import Finding
from perfstore.index.columns import Columns

#: A-REX writes this timing for each job that the batch system has taken.
_SUBMITTED = "SUBMIT-INLRMS"


def failing_jobs(watch: Watch, ended: Columns) -> Iterator[Finding]:
    """Users' own failures come in bursts, so only hour after hour of them is the host's fault."""
    jobs = ended.take(has_outcome(ended))
    # A broken node fails jobs so quickly that it gets most of them. It has its own finding.
    failed, nodes = jobs.param("finishstate") == "failed", jobs.param("node")
    times = jobs.time / 1e6
    spans = tuning.FAILING_HOURS, HOUR
    bad = _mostly_failed(times, failed, *spans, tuning.FAILING_SHARE, tuning.FAILING_JOBS, spare=1)
    for node, _ in Counter(nodes[failed].tolist()).most_common(1):
        if node and len(set(nodes) - {""}) > 1:
            own, seconds = failed & (nodes == node), spans[0] * spans[1]
            bad &= trailing(times, own, times, seconds) <= 0.7 * trailing(
                times, failed, times, seconds
            )
    subject = watch.subject("failing", "arex", "jobturnaround")
    return _follow(watch, subject, times, failed, bad, jobs.take(failed))


def failing_submissions(watch: Watch, ended: Columns) -> Iterator[Finding]:
    """Holds the refused jobs against those that were submitted meanwhile, and may run for days."""
    refused = ended.take(ended.param("reason") == "submit")
    history = watch.history
    counts = history.counts(history.named(_SUBMITTED))
    steps = np.repeat(np.arange(history.size), np.minimum(counts, 1000).astype(int))
    taken = history.start + history.step * (steps + 1.0)
    if not len(taken):  # The host's A-REX writes no timings, so its ended jobs must do.
        taken = ended.time[ended.param("localid") != ""] / 1e6
    times = np.concatenate((refused.time / 1e6, taken))
    order = np.argsort(times, kind="stable")
    times, failed = times[order], order < len(refused)
    least = tuning.REFUSED_SHARE, tuning.REFUSED_JOBS
    bad = _mostly_failed(times, failed, 3, tuning.REFUSED_SECONDS, *least, spare=0)
    subject = watch.subject("failing", "arex", "jobturnaround", reason="submit")
    return _follow(watch, subject, times, failed, bad, refused)


def _mostly_failed(
    times: Floats, failed: Mask, spans: int, seconds: float, share: float, least: int, spare: int
) -> Mask:
    """At each job, whether most failed over some spans, and in each of them but `spare`."""
    if failed.sum() < share * least:
        return np.zeros(len(times), bool)
    lost, ended = (
        np.array([trailing(times, each, times - ago * seconds, seconds) for ago in range(spans)])
        for each in (failed, np.ones(len(times)))
    )
    is_spread = (lost > ended / 2).sum(axis=0) >= spans - spare
    total = ended.sum(axis=0)
    return np.asarray(failed & is_spread & (total >= least) & (lost.sum(axis=0) >= share * total))


def _follow(
    watch: Watch, subject: Finding, times: Floats, failed: Mask, bad: Mask, lost: Columns
) -> Iterator[Finding]:
    """`lost` has the record of each job that failed."""
    total, latest = running_total(failed), tuning.RECOVERED_JOBS
    good = np.zeros(len(times), bool)
    good[latest - 1 :] = total[latest:] - total[:-latest] <= tuning.RECOVERED_SHARE * latest
    # One user's sound jobs, ending together, are no recovery either.
    recently = (trailing(times, each, times, HOUR / 2) for each in (failed, np.ones(len(times))))
    good &= next(recently) <= next(recently) / 2

    def onset(noticed: int) -> float:
        """The start of the stretch up to then in which failures are furthest ahead."""
        ahead = 2 * total[: noticed + 1] - np.arange(noticed + 1)
        return float(times[noticed - np.argmin(ahead[::-1])])

    def with_figures(finding: Finding, last: int) -> Finding:
        start = int(np.searchsorted(times, finding.onset.timestamp()))
        own = lost.take(np.arange(int(total[start]), int(total[last + 1])))
        figures = {"failed": f"{len(own):,}", "jobs": f"{last + 1 - start:,}", **commonest(own)}
        example = own.param("jobid")[-1]
        return replace(finding, figures=figures, example=example, severity="critical")

    return watch.follow(subject, times, bad, good & ~bad, onset, with_figures)
