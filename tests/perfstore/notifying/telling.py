"""A timeline that has receivers."""

from datetime import UTC, datetime, timedelta

from perfstore.notifying.ledger import Ledger
from perfstore.notifying.message import Sender
from perfstore.notifying.notifier import Notifier
from perfstore.notifying.receivers import Service
from tests.perfstore.incidents.timeline import Timeline, at

URL = "https://store.example.org:8443"


class Telling(Timeline):
    def __init__(self, data, *urls, hour=0):
        self.urls, self.data, self.hour = urls, data, hour
        self.open()

    def open(self):
        super().open()
        receivers = [Service(url, f"line {number}") for number, url in enumerate(self.urls, 1)]
        ledger = Ledger(self.store.decisions)
        self.notifier = Notifier(ledger, receivers, lambda: at(self.hour).timestamp())

    def restart(self, *urls):
        self.close()
        self.urls = urls or self.urls
        self.open()

    def tell(self, wait=True):
        self.incidents.catch_up()
        self.notifier.tell(self.incidents, Sender(URL, ("--url", URL)))
        if wait:
            self.notifier.wait()

    def go(self, timings, *ends, **options):
        """Upload up to each of these hours, and tell the news after each."""
        for end in ends:
            self.send(timings, self.hour, end, **options)
            self.tell()

    def mute(self, hours):
        id = self.verdict().findings[0].incident
        self.reader.mute(id, timedelta(hours=hours), None)


def heartbeat(host, age_seconds, *minutes_ago):
    """Samples by the real clock, of an A-REX that was last at work so long before."""
    times = (datetime.now(UTC) - timedelta(minutes=each) for each in minutes_ago)
    return "".join(
        f"{time:%FT%T.%f}Z, {host}, -, sysinfo, -, -, arexheartbeat, -, {age_seconds} s\n"
        for time in times
    )
