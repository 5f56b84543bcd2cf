"""Slows the clock of a saved run, so that each sample begins five minutes after the last.

Ages are stretched with it. What ARC took for a piece of work stays as it was measured.
"""

import json
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

import perflog
from tests.arc7.incidents.running import SAMPLE_SECONDS

STEP_SECONDS = 300
#: The first sample's time. It is fixed, so that a saved run is judged alike on any day.
START = datetime(2026, 3, 4, tzinfo=UTC)
_AGES = ("arexheartbeat", "oldestjob", "unfinishedjob", "jobturnaround")
#: The quiet stretch before the first fault is repeated so often in front, as the host's history.
_REPEATS = 6


class Stretched(NamedTuple):
    #: In order of time.
    records: list[perflog.Record]
    #: When each fault was caused, and when it was repaired.
    planted: list[tuple[datetime, datetime]]


def stretched(saved):
    timeline = json.loads((saved / "timeline.json").read_text())
    real = np.array(timeline["samples"])
    slow = START.timestamp() + STEP_SECONDS * np.arange(len(real))
    factor = STEP_SECONDS / SAMPLE_SECONDS

    def seconds(time):
        return float(np.interp(time, real, slow)) + min(time - real[0], 0) * factor

    def moment(time):
        return datetime.fromtimestamp(seconds(time), UTC)

    def slowed(record):
        time, value = record.time.timestamp(), record.value
        if record.metric in _AGES:
            value = seconds(time) - seconds(time - value)
        elif record.metric == "wakeupperiod":
            value *= factor
        return record._replace(time=moment(time), value=value)

    records = [
        slowed(record)
        for path in sorted(saved.glob("perfdata/*.perflog"))
        for record in perflog.read(path, timezone="Europe/Oslo")
        if real[0] <= record.time.timestamp() < real[-1]
    ]
    records.sort(key=lambda record: record.time)
    planted = [(moment(begun), moment(repaired)) for begun, repaired in timeline["planted"]]
    quiet = [record for record in records if record.time < planted[0][0]]
    length = planted[0][0] - moment(real[0])
    history = [_earlier(each, ago, length) for ago in range(_REPEATS, 0, -1) for each in quiet]
    return Stretched(history + records, planted)


def _earlier(record, ago, length):
    """The same record of another job, so many lengths of time before."""
    other_job = {"jobid": f"{record.params['jobid']}x{ago}"} if "jobid" in record.params else {}
    return record._replace(time=record.time - ago * length, params={**record.params, **other_job})
