"""Sweeps of the detector over hosts in memory, by their age and by a fault's onset and size."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np

from benchmarks.findings.diagnoses import between, read_logs
from benchmarks.findings.histories import history_of, slowed, until
from perfstore.findings import Finding
from perfstore.findings.detector import detect
from perfstore.findings.diagnosis import diagnose
from perfstore.findings.history import DAY, HOUR, History, time_of
from perfstore.simulator import simulate
from perfstore.simulator.jobs import drawn_log

#: How many times slower a planted fault makes a timing. A warning needs 1.5.
RATIOS = (1.7, 2.5, 5)
#: The timings that are slowed in turn. The last comes only with jobs, and so in bursts.
PLANTED_IN = ("SCAN-JOBS", "infosysphase", "controldirscantiming", "jobsubmissiontiming")
PLANTED_HOURS, MIN_STEPS_STRUCK = 6, 12
HOST_DAYS, YOUNG_DAYS = 21, 7

#: What was asked, and whether each answer was right.
Marks = Iterator[tuple[str, dict[str, bool]]]


def hosts(directory: str | None, seed: int) -> Iterator[History]:
    """Each job log in the directory, or else a drawn one, cut into hosts of three weeks."""
    drawn = [("drawn", drawn_log(seed, 1_772_409_600, 5 * HOST_DAYS))]
    for name, log in read_logs(Path(directory)) if directory else drawn:
        starts = np.arange(log.submitted[0], log.submitted[-1] - 4 * DAY, HOST_DAYS * DAY)
        for number, start in enumerate(starts):
            days = min(HOST_DAYS, (log.submitted[-1] - start) // DAY)
            end = round(start + days * DAY)
            options = {"end": time_of(end), "days": days, "log": between(log, start, end)}
            host = simulate("sound-jobs", 10 * seed + number, **options)
            yield history_of(f"{name}-{number}.example", host.streams)


def sound_days(history: History) -> Marks:
    """A day counts against us if a warning or worse begins on it. The host is asked each night."""
    day, told = history.steps(DAY), []
    for number in range(round(history.size / day)):
        known = until(history, (number + 1) * day)
        found = diagnose(detect(known, max(0, number * day - history.steps(6 * HOUR))))
        alarms = [each for each in found if each.severity != "notice"]
        new = [each for each in alarms if not any(map(each.overlaps, told))]
        told += alarms
        case = " ".join([f"day {number} of {history.host}", *(str(each.summary) for each in new)])
        yield case, {"young" if number < YOUNG_DAYS else "sound": not new}


def planted(history: History, number: int, count: int) -> Marks:
    """Slowdowns at `count` ages of the host. `number` shifts their hours, sizes and timings."""
    length = history.steps(PLANTED_HOURS * HOUR)
    onsets = np.geomspace(history.steps(DAY), history.size - history.steps(DAY + 6 * HOUR), count)
    for turn, earliest in enumerate(onsets.astype(int).tolist(), number * count):
        onset = earliest + history.steps(HOUR) * (7 * turn % 24)
        ratio, metric = RATIOS[turn % len(RATIOS)], PLANTED_IN[turn % len(PLANTED_IN)]
        known = slowed(until(history, onset + length), metric, onset, ratio)
        if np.count_nonzero(known.counts(known.selected)[onset:]) < MIN_STEPS_STRUCK:
            continue
        found = [each for each in detect(known, onset) if each.kind == "slower" and each.lasting]
        age = "young" if onset < history.steps(YOUNG_DAYS * DAY) else "old"
        marks = {f"{ratio} times, {age}": bool(found)}
        if found:
            marks["dated"] = _is_dated(found[0], known, onset)
        yield f"{metric} x {ratio} from {known.time(onset)} on {history.host}", marks


def _is_dated(finding: Finding, history: History, onset: int) -> bool:
    """Whether the onset is within 30 minutes of the first record that the fault slowed."""
    first = onset + int(np.argmax(history.counts(history.selected)[onset:] > 0))
    slack = timedelta(minutes=30)
    return history.time(onset) - slack <= finding.onset <= history.time(first) + slack
