"""Numbered lines, and ways to put them into a store and find them again."""

import io
from datetime import UTC, datetime, timedelta

from perfstore.archive import Origin
from perfstore.index import Selection

START = datetime(2026, 3, 1, tzinfo=UTC)


def lines(numbers, host="ce1.example.org", params="-"):
    """A record for each number, with that value, so many seconds after `START`."""
    return "".join(
        f"{START + timedelta(seconds=n):%Y-%m-%dT%H:%M:%S.%fZ}, {host}, ARC 6.17.0, backends, "
        f"-, -, step, {params}, {n} count\n"
        for n in numbers
    ).encode()


def origin(filename="a.perflog", host="ce1.example.org", **headers):
    return Origin(host, (host,), f"/CN={host}", "/CN=Test CA", filename, **headers)


def put(store, content, offset=0, **source):
    return store.accept(origin(**source), io.BytesIO(content), offset)


def values(store):
    """The numbers of the records in a `Store`, in order."""
    return [int(record.value) for record in store.records(Selection())]


def served(process):
    """The numbers of the records in a `StoreProcess`, in order."""
    return [record["value"] for record in process.query("records")]


def segments(archive, after=0, since=None):
    return [archive.segment(sequence) for sequence in archive.after(after, since=since)]


def packs(data):
    return sorted((data / "archive").glob("*.pack"))


def flip(path, position):
    """Damage one byte."""
    content = bytearray(path.read_bytes())
    content[position] ^= 0xFF
    path.write_bytes(content)


class Clock:
    def __init__(self, now=START):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, **duration):
        self.now += timedelta(**duration)
