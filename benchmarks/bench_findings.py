"""How often the detector is wrong, beside Apache Otava.

`FINDINGS_SEEDS=FIRST:END` picks other simulated hosts. The detector was tuned on seeds under 100.
`FINDINGS_SERIES` names a directory of labelled real series, as README.md describes.
`FINDINGS_JOBLOGS` names a directory of job logs for the sweeps. Without it their jobs are drawn.
"""

from __future__ import annotations

import gzip
import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.findings import sweeps
from benchmarks.findings.contestants import OURS, Contestants, contestants
from benchmarks.findings.scoring import PERIOD, Tally, marks, real_marks, simulations
from benchmarks.harness import Result

#: What each mark counts when it is wrong, and the largest share that meets the target.
MEASURES = {
    "found": ("Faults missed", 0.05),
    "cause": ("Faults without the right cause first", 0.1),
    "onset": ("Faults without an onset within 30 minutes", 0.1),
    "healthy": ("Healthy days with an alarm", 0.03),
    "harmless": ("Harmless changes with an alarm", 0.05),
    "labelled": ("Real series: labelled anomalies missed", 11 / 23),
    "unlabelled": ("Real series: unlabelled days with an alarm", 0.03),
    "unremarked": ("Real series: the same, with a finding of any severity", 0.03),
    "sound": ("Sweeps: sound days with an alarm", 0.02),
    "young": ("Sweeps: the same, in a host's first week", 0.03),
    **{
        f"{ratio} times, {age}": (f"Sweeps: {ratio} times slower on {age} hosts, missed", share)
        for ratio, share in zip(sweeps.RATIOS, (0.25, 0.05, 0.05), strict=True)
        for age in ("young", "old")
    },
    "dated": ("Sweeps: found without an onset within 30 minutes", 0.1),
}

#: A healthy host is asked about each of its last days.
HEALTHY_DAYS = 4

Marks = Iterator[tuple[str, str, dict[str, bool]]]


def run(scratch: Path) -> Iterator[Result]:
    tallies: dict[str, Tally] = defaultdict(Tally)
    with contestants(scratch) as everyone:
        for name, case, found in (*_simulated(everyone), *_real(everyone), *_swept()):
            tallies[name].add(found)
            if name == OURS and not all(found.values()):
                print(f"wrong on {case}: {found}", file=sys.stderr)
    ours = tallies.pop(OURS)
    for mark, (work, share) in MEASURES.items():
        if asked := ours.asked[mark]:
            unit = f"of {asked}"
            yield Result(work, "the target", ours.wrong[mark], share * asked, unit, 1)
            for name, theirs in (each for each in tallies.items() if each[1].asked[mark]):
                yield Result(work, name, ours.wrong[mark], theirs.wrong[mark], unit)


def _seeds() -> range:
    return range(*map(int, os.environ.get("FINDINGS_SEEDS", "100:106").split(":")))


def _swept() -> Marks:
    for number, history in enumerate(sweeps.hosts(os.environ.get("FINDINGS_JOBLOGS"), _seeds()[0])):
        for case, found in (*sweeps.sound_days(history), *sweeps.planted(history, number, 13)):
            yield OURS, case, found


def _simulated(everyone: Contestants) -> Marks:
    for host in simulations(_seeds()):
        days = HEALTHY_DAYS if host.truth.group == "healthy" else 1
        periods = [(host.end - (day + 1) * PERIOD, host.end - day * PERIOD) for day in range(days)]
        for name, answers in everyone.ask(host.host, host.lines(), periods).items():
            yield from ((name, host.host, marks(host.truth, rows)) for rows in answers)


def _real(everyone: Contestants) -> Marks:
    if not (directory := os.environ.get("FINDINGS_SERIES")):
        return
    by_host = defaultdict(list)
    for case in map(json.loads, Path(directory, "cases.jsonl").read_text().splitlines()):
        by_host[case["host"]].append(case)
    for host, cases in by_host.items():
        lines = gzip.decompress(Path(directory, f"{host}.perflog.gz").read_bytes())
        periods = [(_time(case["since"]), _time(case["until"])) for case in cases]
        for name, answers in everyone.ask(host, lines, periods).items():
            for case, rows in zip(cases, answers, strict=True):
                onset = case["onset"] and _time(case["onset"])
                yield name, f"{host} up to {_time(case['until'])}", real_marks(onset, rows)


def _time(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
