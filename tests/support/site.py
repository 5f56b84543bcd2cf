"""A compute element that writes numbered records, so that any loss or double shows."""

import itertools
import json
import os
import time

from perflog.internal.config.load import load_config
from perforator.publish import publish
from tests.support.commands import run, write_arcconf

HOUR = 3600
DAY = 24 * HOUR

_hosts = itertools.count()


def line(number):
    return f"2026-01-02T03:04:05.000006Z, -, -, arex, -, -, numbered, -, {number} count\n".encode()


def age(path, seconds):
    """Make a file look as if it was last written so long ago."""
    then = time.time() - seconds
    os.utime(path, (then, then))


class Site:
    """Each site is a host of its own, so that many can share one store."""

    def __init__(self, root, store):
        self.store = store
        self.name = f"ce{next(_hosts)}.example.org"
        self.credential = store.authority.host(self.name)
        self.arcconf = root / "arc.conf"
        self.directory = root / "perfdata"
        self.spool = self.directory / "spool"
        self.directory.mkdir(0o750, parents=True)
        self.spool.mkdir(0o700)  # Reporting has been on, so no file counts as an old log.
        self.written = []
        self._numbers = itertools.count(1)
        self._options = {}
        self.configure(
            perflogdir=self.directory,
            perflog_url=store.url,
            perflog_cert=self.credential.cert,
            perflog_key=self.credential.key,
            perflog_cert_dir=store.authority.ca_dir,
        )

    def configure(self, extra="", **options):
        self._options.update(options)
        write_arcconf(self.arcconf, f"[common]\nhostname = {self.name}\n{extra}", **self._options)

    def lines(self, count=3):
        """New lines, which the store is from now on expected to get."""
        numbers = list(itertools.islice(self._numbers, count))
        self.written += numbers
        return b"".join(map(line, numbers))

    def write(self, content=3, name="arex.perflog"):
        """Append so many new lines, or these bytes."""
        path = self.directory / name
        with path.open("ab") as file:
            file.write(content if isinstance(content, bytes) else self.lines(content))
        return path

    def publish(self, later=0, **options):
        """One run in this process, as if `later` seconds had passed."""
        options.setdefault("patience", 0)
        return publish(load_config(self.arcconf), clock=lambda: time.time() + later, **options)

    def published(self, later=0, **options):
        """As `publish`, where nothing may go wrong."""
        outcome = self.publish(later, **options)
        assert (outcome.error, outcome.problems) == (None, [])
        return outcome

    def perforator(self, *args, **options):
        return run("perforator", *args, "--config", self.arcconf, **options)

    def status(self, status=None):
        return json.loads(self.perforator("status", "--format", "json", status=status).stdout)

    def spooled(self):
        return sorted([*self.spool.glob("*.perflog"), *self.spool.glob("*.perflog.zst")])

    def stored(self):
        where = f'host = "{self.name}" and metric = numbered'
        return sorted(record["value"] for record in self.store.query("records", where=where))

    def kept(self):
        """What `perflog show` finds on the host."""
        shown = run("perflog", "show", "--config", self.arcconf, "--format", "json").stdout
        records = map(json.loads, shown.splitlines())
        return sorted(record["value"] for record in records if record["metric"] == "numbered")

    def at_store(self):
        """This host's row of `/v1/hosts`."""
        (row,) = (row for row in self.store.query("hosts") if row["host"] == self.name)
        return row

    def assert_exactly_once(self):
        assert self.written
        assert self.stored() == sorted(self.written)

    def tree(self):
        """Every path under the directory, with what would show a change to it."""
        found = ((path, path.lstat()) for path in [self.directory, *self.directory.rglob("*")])
        return {path: (status.st_size, status.st_mtime_ns) for path, status in found}
