"""Finds jobs that do not start, jobs that are stuck in a state, and that no jobs come."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from perflog.internal.words import duration
from perfstore.findings.arrays import Floats, Mask, quantile
from perfstore.findings.history import DAY, HOUR, History, Series
from perfstore.findings.jobs import tuning
from perfstore.findings.jobs.watch import Watch, trailing
from perfstore.findings.model import Finding
from perfstore.index.columns import Columns

#: In these states a job waits for A-REX. In the others it waits for the batch system or its user.
_OWN_STATES = ("ACCEPTED", "PREPARING", "SUBMIT", "CANCELING", "FINISHING")
#: A-REX writes this timing for each new job.
_ARRIVAL = "ACCEPTED-PREPARING"
#: Slurm counts a job as pending for these reasons too, though only its user can let it start.
_USERS_WAITS = ("JobHeldUser", "BeginTime", "Dependency", "DependencyNeverSatisfied")


def standstills(watch: Watch, ended: Callable[[], Columns]) -> Iterator[Finding]:
    """Jobs wait and none starts, while few run. A full cluster starts none either, but is busy."""
    history, subject = watch.history, watch.subject("standstill", "sysinfo", "batchjobs")
    pending, running = (_sampled(history, "batchjobs", each) for each in ("PENDING", "RUNNING"))
    if not pending or not running:
        return
    times, span = _times(history, pending), tuning.STANDSTILL_SECONDS
    waiting, runs = pending.p50, np.interp(pending.at, running.at, running.p50)
    started, is_short = np.diff(runs, prepend=runs[0]) > 0, waiting < tuning.WAITING_JOBS

    def is_calm() -> Mask:
        is_still: Mask = trailing(times, started | is_short, times, span) == 0
        return is_still & _is_covered(times, span)

    if not (subject.severity or is_calm()[times >= watch.since].any()):
        return
    # A short job starts and ends between two samples, so the jobs that ended count too.
    jobs = ended()
    ran = jobs.take((jobs.param("node") != "") | (jobs.param("finishstate") == "completed"))
    short = np.searchsorted(times, ran.time[ran.value < span / 2] / 1e6)
    started[short[short < len(times)]] = True
    usual = _sampled(history.whole("batchjobs"), "batchjobs", "RUNNING") or running
    few = runs <= tuning.RUNNING_SHARE * quantile(usual.p50, 0.75)
    reasons = history.records("batchwaiting", times[0], history.end)
    held = np.isin(reasons.param("reason"), _USERS_WAITS) * reasons.value
    theirs = trailing(reasons.time / 1e6, held, times, span) / trailing(
        times, times > 0, times, span
    )
    bad = is_calm() & few & (waiting - theirs >= tuning.WAITING_JOBS)
    good = started & (trailing(times, started, times, HOUR) >= 2)
    good |= started & is_short

    def onset(noticed: int) -> float:
        moving = np.flatnonzero((started | is_short)[:noticed])
        return float(times[moving[-1] + 1 if len(moving) else 0] - history.step)

    def with_figures(finding: Finding, last: int) -> Finding:
        figures = {"waiting": f"{waiting[last]:,.0f}", "running": f"{runs[last]:,.0f}"}
        why = reasons.take((held == 0) & (np.abs(reasons.time / 1e6 - times[last]) < HOUR / 2))
        if len(why):
            figures["why"] = why.param("reason")[np.argmax(why.value)]
        figures["lrms"] = pending.params.get("lrms", "")
        return replace(finding, figures=figures, severity="critical")

    yield from watch.follow(subject, times, bad, good, onset, with_figures)


def stuck_jobs(watch: Watch) -> Iterator[Finding]:
    for state in _OWN_STATES:
        subject = watch.subject("stuck", "sysinfo", "oldestjob", state=state)
        if oldest := _sampled(watch.history, "oldestjob", state):
            yield from _stuck(watch, subject, oldest)


def _stuck(watch: Watch, subject: Finding, oldest: Series) -> Iterator[Finding]:
    """One old job is its user's affair. So this goes by the median age of the oldest few."""
    history, state = watch.history, subject.params["state"]
    times, age = _times(history, oldest), _age_of_several(history, oldest, state)
    bad = age >= tuning.STUCK_SECONDS
    if not (subject.severity or bad[times >= watch.since].any()):
        return
    changes = [
        series
        for series in history.series
        if series.metric.startswith(f"{state}-") and series.metric != f"{state}-{state}"
    ]
    left = np.cumsum(history.counts(changes))[oldest.at]
    is_shut = trailing(times, np.diff(left, prepend=0), times, tuning.STUCK_SECONDS) == 0
    began = min(subject.onset.timestamp(), times[np.argmax(bad & (times >= watch.since))])
    limit = max(tuning.STUCK_SECONDS, tuning.STUCK_RATIO * _usual_age(history, state, began))
    # A host that writes no timings of state changes cannot show that none happen.
    is_timed = any(series.system == "arex" and "-" in series.metric for series in history.series)
    bad &= (age >= limit) | (is_shut & is_timed)

    def with_figures(finding: Finding, last: int) -> Finding:
        jobs = history.records("unfinishedjob", times[last] - history.step, times[last])
        jobs = jobs.take(jobs.param("state") == state)
        return replace(
            finding,
            figures={"age": duration(oldest.p50[last])},
            example=jobs.param("jobid")[np.argmax(jobs.value)] if len(jobs) else None,
            severity="critical" if is_shut[last] and is_timed else "warning",
        )

    def onset(noticed: int) -> float:
        return float(max(times[noticed] - age[noticed], times[0]))

    good = age < tuning.STUCK_SECONDS / 2
    yield from watch.follow(subject, times, bad, good, onset, with_figures)


def _age_of_several(history: History, oldest: Series, state: str) -> Floats:
    """In each step of `oldest`, the median age of the jobs that the sample lists, if enough."""
    age = np.zeros(history.size)
    if few := _sampled(history, "unfinishedjob", state):
        enough = few.count >= tuning.STUCK_JOBS * history.counts([oldest])[few.at]
        age[few.at[enough]] = few.p50[enough]
    return age[oldest.at]


def _usual_age(history: History, state: str, before: float) -> float:
    """How old jobs get in a state on a bad but ordinary day. It is infinite on a young host."""
    whole = history.whole("oldestjob")
    oldest = _sampled(whole, "oldestjob", state)
    assert oldest is not None
    days = (before - _times(whole, oldest)) // DAY
    peaks = [oldest.p50[days == day].max() for day in np.unique(days[days >= 1])]
    return quantile(np.array(peaks), 0.8) if len(peaks) >= tuning.MIN_USUAL_DAYS else np.inf


def idleness(watch: Watch) -> Iterator[Finding]:
    subject = watch.subject("idle", "arex", _ARRIVAL)

    def pauses(history: History) -> tuple[Floats, Floats]:
        """The times at which the host wrote anything, each with the seconds since the last job."""
        times = history.start + history.step * (history.alive + 1.0)
        came = history.counts(history.named(_ARRIVAL))[history.alive] > 0
        return times, times - np.maximum.accumulate(np.where(came, times, times[0] - 1))

    times, idle = pauses(watch.history)
    if not subject.severity and idle[times >= watch.since].max(initial=0) < tuning.IDLE_SECONDS:
        return
    if not subject.severity:
        times, idle = pauses(watch.history.whole(_ARRIVAL, "arcjobs"))
    if not len(times):
        return
    # The pauses that had ended by each time, and for how long the host had then had jobs.
    longest = np.maximum.accumulate(np.where(idle == 0, np.roll(idle, 1) * (times > times[0]), 0))
    known = times - idle - times[np.argmax(idle == 0)] >= tuning.MIN_USUAL_DAYS * DAY
    bad = known & (idle >= np.maximum(tuning.IDLE_SECONDS, tuning.IDLE_RATIO * longest))
    yield from watch.follow(
        *(subject, times, bad, idle == 0),
        onset=lambda noticed: float(times[noticed] - idle[noticed]),
        describe=lambda finding, _: replace(finding, severity="notice"),
    )


def _sampled(history: History, metric: str, state: str) -> Series | None:
    own = (each for each in history.named(metric) if each.params.get("state") == state)
    return max(own, key=lambda series: series.at[-1], default=None)


def _times(history: History, series: Series) -> Floats:
    """The end of each of a series' steps."""
    return history.start + history.step * (series.at + 1.0)


def _is_covered(times: Floats, seconds: float) -> Mask:
    """Whether there are samples from all through the seconds up to each time."""
    ones, part = np.ones(len(times)), seconds / 4
    samples = [trailing(times, ones, times - ago * part, part) for ago in range(5)]
    return np.asarray(np.all(samples, axis=0))
