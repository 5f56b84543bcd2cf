"""A store whose clock the test moves, and a host whose records are a function of the hour."""

import io
import random
import uuid
from datetime import UTC, datetime, timedelta

from perfstore.archive import Origin
from perfstore.incidents.deciding import Decider
from perfstore.incidents.service import Incidents
from perfstore.index import Selection
from perfstore.store import Store

#: A Monday. Tests give times in hours since then.
START = datetime(2026, 3, 2, tzinfo=UTC)
HOST = "ce.example.org"


def at(hour):
    return START + timedelta(hours=hour)


def hour_of(time):
    return time and (time - START) / timedelta(hours=1)


def spells(*spans, otherwise=1):
    """A function of the hour, from spans of a first hour, an end and a value."""
    return lambda hour: next((v for first, end, v in spans if first <= hour < end), otherwise)


def timing(factor=lambda _: 1, metric="SCAN-JOBS", params="-", system="arex", noise=0.1):
    """A record every five minutes, but not while `factor` is 0. A step's noise never changes."""

    def line(step, host, skew):
        hour = step / 12
        if not factor(hour):
            return ""
        own = params(hour) if callable(params) else params
        seconds = factor(hour) / 10 * random.Random(f"{metric}{step}").lognormvariate(0, noise)
        time = at(hour + skew) + timedelta(seconds=30)
        return f"{time:%FT%T.%f}Z, {host}, -, {system}, -, -, {metric}, {own}, {seconds:f} s\n"

    return line


#: It goes on whatever happens to the other timings.
STEADY = timing(metric="infosysphase", system="infosys", params="phase=all")


def lines(timings, first, end, host=HOST, skew=0):
    steps = range(round(first * 12), round(end * 12))
    return "".join(line(step, host, skew) for step in steps for line in timings).encode()


class Timeline:
    def __init__(self, data):
        self.data, self.hour = data, 0
        self.open()

    def open(self):
        self.store = Store(self.data, clock=lambda: at(self.hour))
        self.store.catch_up()
        self.incidents = Incidents(self.store)
        self.reader = Decider(self.incidents, "/CN=A Reader", None)

    def close(self):
        self.incidents.close()
        self.store.close()

    def send(self, timings, first, end, host=HOST, skew=0):
        """Upload those hours in one file, once they have passed. `skew` is the host's clock's."""
        self.hour = max(self.hour, end)
        content = io.BytesIO(lines(timings, first, end, host, skew))
        self.store.accept(Origin(host, (host,), "", "", uuid.uuid4().hex), content, None)

    def live(self, timings, first, end, every=0.25, **options):
        """Upload and judge those hours a little at a time. Returns each upload's state."""
        states = []
        for number in range(round((end - first) / every)):
            self.send(timings, first + number * every, first + (number + 1) * every, **options)
            states.append(self.state(options.get("host", HOST)))
        return states

    def verdict(self, host=HOST, since=None, until=None, where=None):
        period = (None if each is None else at(each) for each in (since, until))
        (verdict,) = self.incidents.report(Selection(where, *period), host).verdicts
        return verdict

    def state(self, host=HOST):
        """What a check would say."""
        verdict = self.verdict(host)
        return verdict.alerting.severity if verdict.alerting else verdict.reason or "ok"

    def history(self, host=HOST):
        """Every finding's kind, onset and end, in order."""
        found = sorted(self.verdict(host, since=-1).findings, key=lambda each: each.onset)
        return [(each.kind, hour_of(each.onset), hour_of(each.ended)) for each in found]

    def events(self):
        """Those of every incident, in order."""
        record = self.incidents.record
        ids = record._rows("SELECT DISTINCT incident FROM events")
        return sorted(event for (id,) in ids for event in record.events_of(id))

    def told(self):
        return [(each.what, each.how or each.severity) for each in self.events()]
