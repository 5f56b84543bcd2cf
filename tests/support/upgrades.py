"""A fleet whose hosts changed their ARC version on known days, in the past."""

import math
import random
from datetime import UTC, datetime, timedelta

from perflog.internal.records.record import Record
from tests.support.scene import put

#: A Monday. Times are given in hours since then.
START = datetime(2026, 3, 2, tzinfo=UTC)
HOURS = 120
PERIOD = {"since": "2026-03-02T00:00Z", "until": "2026-03-07T00:00Z"}
OLD, NEW = "ARC 6.21.0", "ARC 7.0.0"
#: In `publish_upgrades` the release makes SCAN-JOBS take 1.5 times as long, and infosysphase half.
HOSTS = [f"ce{number}.example" for number in range(6)]
#: Its disk fails just as it is upgraded, which slows all its timings.
UNLUCKY = HOSTS[0]


def at(hour):
    return START + timedelta(hours=hour)


def history(host, versions, timings, hours=HOURS):
    """Two records an hour of each series. `versions` maps an hour to the version from then on.

    `timings(hour, version)` gives `(system, metric, params, value, unit)` for each series.
    """
    chance = random.Random(host)
    speed = chance.lognormvariate(0, 1)
    for hour in (step / 2 + 0.1 for step in range(2 * hours)):
        version = versions[max(start for start in versions if start <= hour)]
        names = at(hour), host, version, "sysinfo", None, None, "arcversion"
        yield Record(*names, {"version": version}, 1, "count")
        rhythm = math.exp(0.4 * math.sin(hour * math.tau / 24))
        for system, metric, params, value, unit in timings(hour, version):
            if unit == "s":
                value *= speed * rhythm * chance.lognormvariate(0, 0.05)
            yield Record(at(hour), host, None, system, None, None, metric, params, value, unit)


def publish_upgrades(store):
    for number, host in enumerate(HOSTS):

        def timings(hour, version, host=host):
            is_new = version == NEW
            fault = 8 if is_new and host == UNLUCKY else 1
            yield "arex", "SCAN-JOBS", {}, fault * (0.15 if is_new else 0.1), "s"
            yield "infosys", "infosysphase", {"phase": "all"}, fault * (1 if is_new else 2), "s"
            yield "backends", "lrmscalltiming", {"command": "squeue"}, fault * 0.1, "s"

        put(store, host, history(host, {0: OLD, 40 + 9 * number: NEW}, timings))
