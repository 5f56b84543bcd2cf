"""How often each diagnosis is named in time, and how often a sound host alerts, on real arrivals.

`FINDINGS_JOBLOGS` names a directory of job logs, as README.md describes. Without it the jobs are
drawn. `FINDINGS_SEEDS=FIRST:END` picks other hosts. The judges were tuned on seeds under 100.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks.findings.diagnoses import (
    WITHIN_HOURS,
    between,
    planted_marks,
    read_logs,
)
from benchmarks.findings.scoring import Tally
from benchmarks.harness import Result
from perfstore.findings import Incident
from perfstore.findings.paragraphs import headline
from perfstore.simulator import HOST_SCENARIOS, JOB_SCENARIOS, Simulation, Truth, simulate
from perfstore.simulator.jobs import JobLog, drawn_log
from tests.support.playing import alerting, playing

DAY = 86400
#: Each log is cut into hosts of this many days, so that every host has a first week.
SOUND_DAYS = 21
#: A fault is planted on a host of one of these ages, in days.
AGES_IN_DAYS = (1, 2, 5)
#: No judge can name a fault that strikes no job. So a fault in jobs is planted only where this many
#: arrive in the first half of the time that is allowed, and ended by its end.
MIN_JOBS = 30

#: The detector's own scenarios that have a diagnosis, with how many times slower they make it.
SLOWDOWNS = {
    "long-queue": ("batch-slow", 8),
    "control-directory": ("controldir-large", 4),
    "edited-config": ("change", 4),
    "no-idle-cpu": ("cpu", 4),
    "silent": ("host-silent", None),
    "slow-provider": ("infosys-slow", 4),
}
FAULTS = [*JOB_SCENARIOS.keys() - {"sound-jobs"}, *HOST_SCENARIOS, *SLOWDOWNS, "no-jobs"]
TARGETS = {
    "sound": ("Sound days with a warning or worse", 0.02),
    "young": ("The same, in a host's first week", 0.03),
    "standstill": ("Days on which a standstill in the log itself is told", None),
    "one": ("Faults that made more than one incident", 0.05),
}


def run(scratch: Path) -> Iterator[Result]:
    directory, tally = os.environ.get("FINDINGS_JOBLOGS"), Tally()
    seeds = range(*map(int, os.environ.get("FINDINGS_SEEDS", "100:102").split(":")))
    drawn = [("drawn", drawn_log(0, 1_772_409_600, 2 * SOUND_DAYS + 1, jobs_a_day=1000))]
    only = os.environ.get("FINDINGS_ONLY", "").split()
    for name, log in read_logs(Path(directory)) if directory else drawn:
        if not only or "sound" in only:
            _score_sound_days(scratch, name, log, seeds[0], tally)
        for seed in seeds:
            for scenario in (each for each in sorted(FAULTS) if not only or each in only):
                host = _planted(scenario, seed, name, log)
                with playing(scratch, host) as player:
                    marks, told = planted_marks(player, host)
                tally.add(marks)
                _complain(host, told, marks)
    for mark, asked in tally.asked.items():
        work, share = TARGETS.get(mark, (f"{mark}: not named in time", 0.05))
        allowed = (share or 1) * asked
        yield Result(work, "the target", tally.wrong[mark], allowed, f"of {asked}", share and 1)


def _score_sound_days(scratch: Path, name: str, log: JobLog, seed: int, tally: Tally) -> None:
    """A day counts against us if an incident that alerts begins on it."""
    for number, start in enumerate(
        np.arange(log.submitted[0], log.submitted[-1], SOUND_DAYS * DAY)
    ):
        days = min(SOUND_DAYS, int((log.submitted[-1] - start) // DAY))
        end, own = start + days * DAY, between(log, start, start + days * DAY)
        if days < 2:
            continue
        options = {"host": f"{name}-{number}.example", "end": _time(end), "days": days, "log": own}
        host, known = simulate("sound-jobs", 10 * seed + number, **options), set()
        with playing(scratch, host) as player:
            for day in range(days):
                told = alerting(player.until(_time(start + (day + 1) * DAY)))
                new = [each for each in told if each.head.incident not in known]
                known.update(each.head.incident for each in new)
                # The logs label no outages. Where no job starts while many wait, there was one.
                false = [each for each in new if each.head.diagnosis != "jobs-not-starting"]
                marks = {"young" if day < 7 else "sound": not false, "standstill": new == false}
                tally.add(marks)
                _complain(host, new, marks)


def _planted(scenario: str, seed: int, name: str, log: JobLog) -> Simulation:
    """A host whose fault begins at any hour at which it has jobs."""
    chance = np.random.default_rng([seed, *f"{scenario} {name}".encode()])
    host_name = f"{scenario}-{name}-{seed}.example"
    if scenario == "no-jobs":
        onset = chance.choice(log.submitted[log.submitted > log.submitted[0] + 5 * DAY])
        end, own = onset + WITHIN_HOURS[scenario] * 3600, between(log, onset - 5 * DAY, onset)
        host = simulate("sound-jobs", seed, host=host_name, end=_time(end), days=8, log=own)
        return replace(host, truth=Truth("fault", onset=_time(onset), diagnosis=scenario))
    days, allowed = chance.choice(AGES_IN_DAYS), WITHIN_HOURS.get(scenario, 1) * 3600
    onsets = np.arange(log.submitted[0] + days * DAY, log.submitted[-1] - DAY, 600)
    for onset in chance.permutation(onsets):
        soon = between(log, onset, onset + allowed / 2)
        if (soon.submitted + soon.wait + soon.run < onset + allowed).sum() >= MIN_JOBS:
            break
    end = onset + 8 * 3600
    own = between(log, end - days * DAY, end)
    options = {"end": _time(end), "days": days, "hours_ago": 8, "log": own}
    diagnosis, size = SLOWDOWNS.get(scenario, (None, None))
    host = simulate(scenario, seed, host=host_name, size=size, **options)
    return replace(host, truth=replace(host.truth, diagnosis=diagnosis or host.truth.diagnosis))


def _complain(host: Simulation, told: Sequence[Incident], marks: dict[str, bool]) -> None:
    if wrong := [mark for mark, is_right in marks.items() if not is_right]:
        print(f"wrong on {host.host} ({host.truth.onset}): {wrong}", file=sys.stderr)
        for incident in told:
            print(f"    {headline(incident).partition(': ')[2]}", file=sys.stderr)


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), UTC)
