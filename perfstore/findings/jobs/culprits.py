"""Finds the node or storage host that spoils jobs while the others do not.

All three judges run one test, a CUSUM. Each of a suspect's jobs adds the log odds that it ended
as it did on a broken machine, against on one that does as the others did just then. Evidence that
reaches `CULPRIT_ODDS` is a finding. It is then held at that level, so that about nine sound jobs
bring it back to nothing, which is the recovery. When jobs fail everywhere, a failure says nothing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from perflog.internal.records.endings import REASONS
from perfstore.findings.arrays import Floats, Ints, Mask, median, quantile
from perfstore.findings.history import HOUR, MINUTE
from perfstore.findings.jobs import tuning
from perfstore.findings.jobs.watch import Watch, trailing
from perfstore.findings.model import Finding
from perfstore.index.columns import Columns, Texts
from perfstore.query.jobs import StorageUse, numbered

#: A job that failed for one of these reasons says nothing against its node.
_NOT_THE_NODES = ("walltime", "cputime", "memory", "stagein", "stageout", "no-space")


@dataclass(frozen=True)
class _Trials:
    """Jobs in order of their ends, each with the suspect that it used."""

    jobs: Columns
    suspects: Texts
    spoilt: Mask
    prior: float


def has_outcome(ended: Columns) -> Mask:
    """A job that was cancelled, or may have been, is neither a success nor a failure."""
    return np.isin(ended.param("finishstate"), ("completed", "failed"))


def failing_nodes(watch: Watch, ended: Columns) -> Iterator[Finding]:
    jobs = ended.take((ended.param("node") != "") & has_outcome(ended))
    failed = jobs.param("finishstate") == "failed"
    failed &= ~np.isin(jobs.param("reason"), _NOT_THE_NODES)
    nodes, held = jobs.param("node"), watch.held("failing", "jobturnaround", "node")
    if held or len(set(nodes)) > 1:
        subject = partial(watch.subject, "failing", "arex", "jobturnaround")
        trials = _Trials(jobs, nodes, failed, tuning.NODE_PRIOR)
        yield from _culprits(watch, trials, held, lambda node: subject(node=node), _failures)


def failing_storage(watch: Watch, use: StorageUse) -> Iterator[Finding]:
    failed = use.amounts["storagefailures"] > 0
    # A job whose transfer succeeded at a later try was only delayed.
    failed &= use.amounts["storagefailures"] >= use.amounts["storagefiles"]
    trials = _Trials(use.rows, use.rows.param("storage"), failed, tuning.STORAGE_PRIOR)
    subject = partial(watch.subject, "failing", "data", "storagefailures")
    held = watch.held("failing", "storagefailures", "storage")
    return _culprits(watch, trials, held, lambda host: subject(storage=host), _failures)


def slow_storage(watch: Watch, use: StorageUse) -> Iterator[Finding]:
    """A job is spoilt if its transfers took far longer than is usual for their size and host."""
    moved = use.amounts["storagefiles"] > 0
    jobs, amounts = use.rows.take(moved), {name: each[moved] for name, each in use.amounts.items()}
    work = np.abs(amounts["storagebytes"]) + tuning.BYTES_A_FILE * amounts["storagefiles"]
    seconds = np.maximum(amounts["storagetime"], 0.5)
    pace, hosts = seconds / work, jobs.param("storage")
    subject = partial(watch.subject, "slower", "data", "storagetime")
    usual = pace.copy()
    for host, own in _groups(hosts):
        earlier = max(int((jobs.time[own] < watch.since * 1e6).sum()), tuning.MIN_USUAL_JOBS)
        if before := subject(storage=host).before:
            usual[own] = before["pace"]
        elif len(own) > tuning.MIN_USUAL_JOBS:
            # The older half, and a low rank in it, keep a slowdown that has just begun out of it.
            usual[own] = quantile(pace[own[: max(earlier // 2, tuning.MIN_USUAL_JOBS)]], 0.45)
    slow = (pace >= tuning.SLOW_RATIO * usual) & (seconds - usual * work >= tuning.SLOW_SECONDS)

    def sizes(finding: Finding, _: _Trials, own: Ints) -> Finding:
        own = _of_late(jobs, own)
        ratio, took = median(pace[own] / usual[own]), seconds[own]
        after = {"count": len(own), "p50": median(took), "p95": quantile(took, 0.95)}
        before = {**after, "p50": after["p50"] / ratio, "p95": after["p95"] / ratio}
        return replace(
            finding,
            statistic="p50",
            ratio=ratio,
            before={**before, "pace": float(usual[own[-1]])},
            after=after,
            example=jobs.param("jobid")[own[np.argmax(pace[own])]],
            severity="warning",
        )

    held = watch.held("slower", "storagetime", "storage")
    trials = _Trials(jobs, hosts, slow, tuning.STORAGE_PRIOR)
    return _culprits(watch, trials, held, lambda host: subject(storage=host), sizes)


def _culprits(
    watch: Watch,
    trials: _Trials,
    held: set[str],
    subject_of: Callable[[str], Finding],
    describe: Callable[[Finding, _Trials, Ints], Finding],
) -> Iterator[Finding]:
    for name, own in _groups(trials.suspects):
        if name in held or trials.spoilt[own].sum() >= tuning.MIN_SPOILT:
            yield from _follow(watch, subject_of(name), trials, own, describe)


def _follow(
    watch: Watch,
    subject: Finding,
    trials: _Trials,
    own: Ints,
    describe: Callable[[Finding, _Trials, Ints], Finding],
) -> Iterator[Finding]:
    times = trials.jobs.time / 1e6
    minutes, firsts, counts = np.unique(times[own] // MINUTE, return_index=True, return_counts=True)
    ends = (minutes + 1) * MINUTE - 1e-3
    share = np.add.reduceat(trials.spoilt[own].astype(float), firsts) / counts
    usual, broken = _others_share(trials, own, ends), tuning.BROKEN_SHARE
    gains = share * np.log(broken / usual) + (1 - share) * np.log((1 - broken) / (1 - usual))
    gains *= np.minimum(counts, tuning.MAX_JOBS_A_MINUTE)
    # The jobs that made an old finding are no longer among those that were read.
    is_old = subject.onset.timestamp() < watch.since - tuning.LOOKBACK_SECONDS
    odds = _evidence(gains, tuning.CULPRIT_ODDS if is_old else 0)

    def onset(noticed: int) -> float:
        cleared = np.flatnonzero(odds[:noticed] == 0)
        return float(times[own[firsts[cleared[-1] + 1 if len(cleared) else 0]]])

    def with_figures(finding: Finding, last: int) -> Finding:
        span = (times[own] >= finding.onset.timestamp()) & (times[own] <= ends[last])
        return describe(finding, trials, own[span])

    # While the others fail too, a sound job leaves the odds as they are. It is still not bad.
    bad = (odds >= tuning.CULPRIT_ODDS) & (share > 0)
    return watch.follow(subject, ends, bad, odds == 0, onset, with_figures)


def _others_share(trials: _Trials, own: Ints, at: Floats) -> Floats:
    """The share of the other suspects' jobs that were spoilt, just before each of the times."""
    times, shares = trials.jobs.time / 1e6, []
    for seconds in tuning.CONTROL_SECONDS:
        spoilt, ended = (
            trailing(times, each, at, seconds) - trailing(times[own], each[own], at, seconds)
            for each in (trials.spoilt, np.ones(len(times)))
        )
        # Only the long span has the prior, since the short one is often empty.
        weight = tuning.PRIOR_JOBS
        assumed = trials.prior if seconds == max(tuning.CONTROL_SECONDS) else 0
        shares.append((spoilt + weight * assumed) / (ended + weight))
    highest: Floats = np.max(shares, axis=0)
    return np.clip(highest, tuning.LEAST_USUAL_SHARE, tuning.BROKEN_SHARE)


def _evidence(gains: Floats, odds: float) -> Floats:
    """The running total of the gains, kept between nothing and what makes a finding."""
    totals = []
    for gain in gains.tolist():
        odds = min(max(odds + gain, 0), tuning.CULPRIT_ODDS)
        totals.append(odds)
    return np.array(totals)


def _failures(finding: Finding, trials: _Trials, own: Ints) -> Finding:
    """Critical if the suspect spoils a good part of all the host's jobs."""
    failed = trials.jobs.take(own[trials.spoilt[own]])
    late = _of_late(trials.jobs, own)
    everyone = trials.spoilt[late[0] : late[-1] + 1]
    is_critical = trials.spoilt[late].sum() >= max(len(everyone) / 4, tuning.RECOVERED_JOBS)
    figures = {"failed": f"{len(failed):,}", "jobs": f"{len(own):,}", **commonest(failed)}
    if node := finding.params.get("node"):
        # ARC records a node's full name, which scontrol refuses.
        figures["shortname"] = node.partition(".")[0]
    return replace(
        finding,
        figures=figures,
        example=failed.param("jobid")[-1],
        severity="critical" if is_critical else "warning",
    )


def commonest(failed: Columns) -> dict[str, str]:
    """The failed jobs' usual batch system, reason and exit code, for the table of diagnoses."""
    usual = {
        name: text
        for name in ("lrms", "reason", "exitcode")
        for text, count in Counter(failed.param(name).tolist()).most_common(1)
        if text and (name != "exitcode" or (text != "0" and 2 * count > len(failed)))
    }
    if because := REASONS.get(usual.get("reason", "")):
        usual["because"] = because
    return usual


def _of_late(jobs: Columns, own: Ints) -> Ints:
    """The suspect's jobs of its last hour, or its last few if those are more."""
    recent = int((jobs.time[own] > jobs.time[own[-1]] - HOUR * 1e6).sum())
    return own[-max(recent, tuning.RECOVERED_JOBS) :]


def _groups(names: Texts) -> Iterator[tuple[str, Ints]]:
    """Each name, with the places at which it stands."""
    numbers, firsts = numbered(names.tolist())
    places = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    return zip(names[firsts].tolist(), places, strict=False)
