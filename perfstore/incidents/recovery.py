"""Follows a finding of the detector's through later records, until a recovery is measured.

Each step with records is evidence that the fault is still there, or that the timing is as it was
before. The fault has ended where the sum of that evidence turns (a CUSUM), once the sum has fallen
far enough and stayed down for an hour. A step with no records is no evidence either way. The test
looks only backwards, so it ends a finding at the same step whether the records come late or not.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from perfstore.findings.arrays import Floats, Ints, median, running_total, smoothed
from perfstore.findings.evidence import Evidence
from perfstore.findings.failing import failed_counts, failure_odds, without_habitual
from perfstore.findings.history import DAY, HOUR, History, Series
from perfstore.findings.measures import figures, rescaled
from perfstore.findings.model import Finding, Lead
from perfstore.findings.timings import Timing
from perfstore.incidents.track import SLOWNESS, Track
from perfstore.incidents.usual import HOUR_STEPS, Usual

#: A recovery needs these log odds, and no one step gives more than the second.
_MIN_ODDS, _MAX_ODDS_OF_STEP = 8, 3
#: A timing is back to usual below half of its slowdown, in logarithms, but within these ratios.
_MIN_RECOVERED_RATIO, _MAX_RECOVERED_RATIO = 1.12, 1.4
#: Today's figures are those of the last hour, or of this many steps if it has fewer with records.
_MIN_PRESENT_STEPS = 4


class _Course(NamedTuple):
    """A fault's timing, in each step that tells something."""

    at: Ints
    #: How much slower than usual it was, the share that failed, or the number of records.
    values: Floats
    #: The log odds that the fault was still there.
    odds: Floats


def start(finding: Finding, history: History) -> Track:
    """A track for what the detector has just found in `history`. It has yet to be followed."""
    onset, end = history.step_at(finding.onset), history.size
    if finding.ended:
        end = history.step_at(finding.ended)
    # The detector knows more of the host's work, so its word stands until shortly before its end.
    wrong_at = max(onset, end - 2 * _hour(history))
    track = Track(replace(finding, ended=None), "detector", history.seconds(onset))
    track.wrong_at = history.seconds(wrong_at)
    timing = _timing(track, history, is_baseline=True)
    if timing and finding.kind in SLOWNESS:
        # A drift may begin with the history, and then its first day shows what was usual.
        first_day = int(timing.signal.at[0]) + history.steps(DAY) if finding.kind == "drift" else 0
        track.usual = Usual.of(timing, max(onset, first_day))
    elif timing and finding.kind == "failing" and "command" not in finding.params:
        commands = _commands(timing) - _commands(without_habitual(timing))
        track.habitual = sorted(commands)
    return track


def follow(track: Track, history: History) -> None:
    """Bring the track's end, figures and evidence up to the end of `history`."""
    finding, is_new = track.finding, track.seen <= track.finding.onset.timestamp()
    seen, track.seen = track.seen, history.end
    # A clock that has been set back leaves a finding in the future.
    track.wrong_at = min(track.wrong_at, history.seconds(history.size - 1))
    timing = _timing(track, history)
    if timing is None or not len((course := _course(track, timing)).at):
        return
    first = int(np.searchsorted(course.at, history.step_of(track.wrong_at)))
    hold = max(_hour(history), track.hold_seconds // history.step)
    turn, has_recovered = _turn(course.at[first:], course.odds[first:], hold)
    turn += first
    if turn > first:
        track.wrong_at = history.seconds(int(course.at[turn - 1]))
    if has_recovered:
        ended = max(history.time(course.at[turn]), finding.onset)
        finding = replace(finding, ended=ended)
    span = slice(int(np.searchsorted(course.at, history.step_at(finding.onset))), turn)
    track.wrong_steps = max(track.wrong_steps, span.stop - span.start)
    if span.start < span.stop and finding.kind != "stopped":
        finding = _measured(track, finding, timing, course, span, is_new)
    if not is_new:
        finding = replace(finding, evidence=_evidence(track, timing, course, seen))
    track.update(finding)


def is_disproved(track: Track, history: History) -> bool:
    """Whether records have come since, which show that nothing stopped or failed after all."""
    onset = history.step_at(track.finding.onset)
    if track.usual or track.hold_seconds or onset < 0 or track.seen > history.end:
        return False
    if not (timing := _timing(track, history)):
        return False
    at, _, odds = _course(track, timing)
    return bool(odds[(at >= onset) & (at <= history.step_of(track.wrong_at))].sum() < 0)


def _hour(history: History) -> int:
    """An hour in steps. A new host's steps are shorter, and it is given no more of them."""
    return min(HOUR_STEPS, max(_MIN_PRESENT_STEPS, history.steps(HOUR)))


def _turn(at: Ints, odds: Floats, hold: int) -> tuple[int, bool]:
    """The index after the last bad step, and whether a recovery has been measured since."""
    total, taken = running_total(odds), np.arange(len(at) + 1)
    highest = np.maximum.accumulate(total)
    turns = np.maximum.accumulate(np.where(total >= highest, taken, 0))
    for count in np.flatnonzero(highest - total >= _MIN_ODDS):
        if at[count - 1] + 1 - at[turns[count]] >= hold:
            return int(turns[count]), True
    return int(turns[-1]), False


def _timing(track: Track, history: History, *, is_baseline: bool = False) -> Timing | None:
    """The records that the finding is about. A stopped timing may have none."""
    finding = track.finding
    parts = [
        part
        for part in (history.selected if is_baseline else history.series)
        if holds(finding, part) and part.params.get("command") not in track.habitual
    ]
    names = finding.system or "", finding.metric or ""
    timing = Timing(history, *names, parts, finding.params)
    if finding.statistic == "p95":
        return timing.tail()
    return timing if parts or finding.kind == "stopped" else None


def holds(finding: Finding, series: Series) -> bool:
    """Whether a series has records that the finding is about."""
    if not finding.params.items() <= series.params.items():
        return False
    if finding.metric == "transferfailed":  # They are a share of all transfers.
        return series.metric in ("transferfailed", "transfertime")
    return (series.system, series.metric, series.unit) == (finding.system, finding.metric, "s")


def _commands(timing: Timing) -> set[str]:
    return {part.params["command"] for part in timing.parts if "command" in part.params}


def _course(track: Track, timing: Timing) -> _Course:
    finding, before = track.finding, track.finding.before or {}
    if track.usual:
        at, values = track.usual.excess(timing)
        low, high = math.log(_MIN_RECOVERED_RATIO), math.log(_MAX_RECOVERED_RATIO)
        line = min(max(math.log(finding.ratio or 1) / 2, low), max(high, track.usual.noise))
        # Steps are not independent, so the scatter of an hour says how much each one tells.
        odds = 2 * line * (values - line) / (HOUR_STEPS * track.usual.wander**2)
    elif finding.kind == "failing":
        at = np.flatnonzero(timing.counts)
        values = failed_counts(timing)[at] / timing.counts[at]
        raised = (finding.after or {})["failed"]
        odds = failure_odds(values, timing.counts[at], before["failed"], raised)
    else:
        at = timing.history.alive
        values = timing.counts[at]
        # A record says that it runs. Each step without one says a little of the opposite.
        odds = np.where(values > 0, -_MAX_ODDS_OF_STEP, _MAX_ODDS_OF_STEP / (2 * HOUR_STEPS))
    return _Course(at, values, odds.clip(-_MAX_ODDS_OF_STEP, _MAX_ODDS_OF_STEP))


def _measured(
    track: Track, finding: Finding, timing: Timing, course: _Course, span: slice, is_new: bool
) -> Finding:
    """The finding with the figures of its whole span, unless its last hour is clearly different."""
    at, values = course.at[span], course.values[span]
    hour = max(_MIN_PRESENT_STEPS, int((at > at[-1] - _hour(timing.history)).sum()))
    if track.usual:
        level = math.log(finding.ratio or 1) if is_new else median(values)
        present, doubt = median(values[-hour:]), 3 * track.usual.wander
        doubt *= math.sqrt(HOUR_STEPS / min(hour, len(at)))
    else:
        calls = timing.counts[at]
        level, present = (np.average(values[-n:], weights=calls[-n:]) for n in (len(at), hour))
        doubt = 2 * math.sqrt(level * (1 - level) / calls[-hour:].sum())
    if finding.lasting and abs(present - level) > doubt:
        level, at = present, at[-hour:]
    elif is_new:
        return finding
    first, end = int(at[0]), int(at[-1]) + 1
    before, after = dict(finding.before or {}), figures(timing, first, end)
    if track.usual:
        ratio: float | None = math.exp(level)
        before = rescaled(before, after, timing.statistic, math.exp(level))
    else:
        after["failed"] = float(level)
        ratio = after["failed"] / before["failed"] if before["failed"] else None
    rate = after["count"] / ((end - first) * timing.history.step)
    return replace(finding, ratio=ratio, before=before, after=after, rate=rate)


def _evidence(track: Track, timing: Timing, course: _Course, seen: int) -> Evidence | None:
    """The chart's lines for the steps since `seen`. The usual range goes on as it was."""
    finding, history, (at, values, _) = track.finding, timing.history, course
    if not (old := finding.evidence):
        return None
    usual, low, high = (np.full(len(at), level) for level in old.typical())
    if track.usual:
        swing = track.usual.swing(history, at)
        usual *= np.exp(swing - np.median(track.usual.by_hour))
        width = math.exp(2 * track.usual.noise)
        observed, low, high = usual * np.exp(values), usual / width, usual * width
    else:
        observed = smoothed(values, history.steps(HOUR / 4))
    lines = [(at, line) for line in (observed, usual, low, high)]
    lines += [_line_of(lead, history) for lead in finding.moved_with]
    # A new host's steps grow longer as it ages, and then its chart is drawn again.
    first = history.step_of(seen) - 1 if old.step == history.step else 0
    return Evidence.of(history, old.unit, lines, max(0, min(first, history.size - 1)))


def _line_of(lead: Lead, history: History) -> tuple[Ints, Floats]:
    for series in history.samples() if not lead.is_change else ():
        if series.metric == lead.metric and lead.params.items() <= series.params.items():
            return series.at, series.p50
    return np.zeros(0, np.int64), np.zeros(0)
