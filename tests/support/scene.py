"""A small fleet with known troubles, for the tests of pages and jobs."""

import random
from datetime import UTC, datetime, timedelta

from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from perfstore.demo import jobs

#: Each of these has been 20 times slower for so many hours.
SLOW = {"slow3.example": 3, "slow8.example": 8, "slow40.example": 40}
CALM, OLD, UPGRADED = "calm.example", "old-arc.example", "upgraded.example"
SILENT, RECOVERED, YOUNG = "silent.example", "recovered.example", "young.example"
#: A job that spent 29 of its 33 s in INLRMS, of which only A-REX's state changes are known.
SHORT_JOB = "wfENDmjEG1AoOSAtDmABFKDm"


def publish(store, host, *facts, version=None):
    """Each fact is `(minutes ago, system, metric, params, value, unit)`."""
    now = datetime.now(UTC)
    put(
        *(store, host),
        (
            Record(now - timedelta(minutes=ago), host, version, system, None, None, *rest)
            for ago, system, *rest in facts
        ),
    )


def put(store, host, records):
    body = b"".join(map(format_record, records))
    name = f"f{random.getrandbits(64):x}"
    assert store.put(store.authority.host(host), name, body).json()["rejected"] == 0


def publish_host(store, host, *, slowed=(0, 0), hours=(96, 0), scan=0.05, versions=("6.21.0",)):
    """`slowed` and `hours` are spans, in hours ago. A second version takes over 12 hours ago."""
    chance, facts, sightings = random.Random(host), [], {version: [] for version in versions}
    for ago in range(hours[0] * 60, hours[1] * 60, -5):
        factor = 20 if slowed[0] * 60 >= ago > slowed[1] * 60 else 1
        for _ in range(2):
            took = scan * factor * chance.lognormvariate(0, 0.2)
            facts.append((ago - 4, "arex", "SCAN-JOBS", {}, took, "s"))
        for command, usual in (("squeue", 0.08), ("sacct", 0.9)):
            took = usual * chance.lognormvariate(0, 0.2)
            facts.append((ago - 4, "backends", "lrmscalltiming", {"command": command}, took, "s"))
        iowait = 0.01 * factor * chance.lognormvariate(0, 0.1)
        facts.append((ago - 4, "sysinfo", "cpuusage", {"mode": "iowait"}, iowait, "ratio"))
        facts.append(
            (ago - 4, "sysinfo", "loadavg", {"period": "1m"}, chance.uniform(1, 2), "count")
        )
        version = versions[-1 if ago <= 720 else 0]
        sightings[version].append(
            (ago - 4, "sysinfo", "arcversion", {"version": version}, 1, "count")
        )
    publish(store, host, *facts)  # As in A-REX's own lines, these name no version.
    for version, seen in sightings.items():
        publish(store, host, *seen, version=f"ARC {version}")


def publish_slow_command(store, host, factor):
    """For three hours squeue has been so many times slower, and two other commands have not."""
    facts = (
        (ago, "backends", "lrmscalltiming", {"command": command}, took * (1 + ago % 7 / 50), "s")
        for ago in range(1, 3000, 5)
        for command, took in (("squeue", factor if ago < 180 else 1), ("a", 2), ("b", 2))
    )
    publish(store, host, *facts)


def short_job():
    changes = {"UNDEFINED-ACCEPTED": 0, "ACCEPTED-PREPARING": 0, "PREPARING-PREPARING": 0}
    changes |= {"PREPARING-SUBMIT": 1, "SUBMIT-INLRMS": 3, "INLRMS-INLRMS": 3}
    changes |= {"INLRMS-FINISHING": 32, "FINISHING-FINISHED": 33, "FINISHED-FINISHED": 33}
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)
    for metric, seconds in changes.items():
        names = OLD, None, "arex", None, None, metric
        yield Record(start + timedelta(seconds=seconds), *names, {"jobid": SHORT_JOB}, 0.05, "s")


def publish_scene(store):
    for host, hours in SLOW.items():
        publish_host(store, host, slowed=(hours, 0))
    publish_host(store, CALM)
    publish_host(store, OLD, scan=0.3, versions=("6.17.0",))
    publish_host(store, UPGRADED, versions=("6.21.0", "7.0.0"))
    publish_host(store, SILENT, hours=(96, 9))
    publish_host(store, RECOVERED, slowed=(20, 14))
    publish_host(store, YOUNG, hours=(2, 0))
    publish(
        store, CALM, *((ago, "infosys", "lrmscalltiming", {}, 2, "s") for ago in range(9, 5000, 60))
    )
    now = datetime.now(UTC)
    written = [*jobs.ordinary(CALM, now - timedelta(days=1), now), jobs.unnoticed(CALM, now)]
    written += jobs.stalled(CALM, now, now)
    put(store, CALM, (record for each in written for record in each))
    put(store, OLD, short_job())
    # Another site has used the stalled job's batch id.
    job = {"jobid": jobs.STALLED_JOB, "uid": "7", "key": "events"}
    publish(store, OLD, (3000, "jobmon", "jobprogress", job, 5, "count"))
