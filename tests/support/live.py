"""Real agents, a watcher in the background, and a relay whose connections can be cut."""

import signal
import socket
import subprocess
import threading
from contextlib import suppress
from datetime import datetime, timezone

from perflog.internal.files.directory import open_for_append
from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from perfstore.client import Client, Notice, Sample
from tests.support.commands import argv, start, wait_for


class AgentProcess:
    """A real `perforator agent` on a compute element of its own."""

    def __init__(self, store, directory, name="ce1.example.org", *options, **settings):
        self.name = name
        self.options = options
        self.arcconf = store.compute_element(directory, name, **settings)
        self.perfdata = directory / "perfdata"
        self.log_file = directory / "agent.log"
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    @property
    def log(self):
        """What the agent has logged since it was last started."""
        return self.log_file.read_text(errors="replace")

    def start(self):
        command = argv("perforator", "agent", "--config", self.arcconf, *self.options)
        with self.log_file.open("wb") as log:
            self.process = start(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self

    def logged(self, text, times=1):
        def found():
            assert self.process.poll() is None, f"the agent ended:\n{self.log}"
            return self.log.count(text) >= times

        wait_for(found, f"the agent to log {text!r}")

    def ready(self):
        """Wait until it is connected, and past the publishing that it starts with."""
        self.logged("connected to")
        wait_for((self.perfdata / "spool" / "health.json").exists, "the first run")
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def write(self, metric, value, system="backends", **params):
        """Append a record, as any writer would."""
        now = datetime.now(timezone.utc)
        record = Record(now, self.name, None, system, None, None, metric, params, value, "s")
        self.append(format_record(record), system)

    def append(self, lines, system):
        with open(open_for_append(self.perfdata / f"{system}.perflog"), "ab") as file:
            file.write(lines)


def client_of(store, credential=None, url=None):
    credential = credential or store.reader
    return Client(
        url or store.url, cert=credential.cert, key=credential.key, ca_dir=store.authority.ca_dir
    )


class Watcher:
    """Collects what `Client.watch` gives. Entering waits until it has caught up."""

    def __init__(self, store, credential=None, url=None, **options):
        self.items = []
        self.error = None
        self._client = client_of(store, credential, url)
        self._leaving = False
        self._thread = threading.Thread(target=self._watch, kwargs=options, daemon=True)

    def __enter__(self):
        self._thread.start()
        self.until(lambda: "caught-up" in self.notices, "the watch to catch up")
        return self

    def __exit__(self, *_):
        self._leaving = True
        self._thread.join(60)
        self._client.close()

    def _watch(self, **options):
        try:
            self._client.watch(self._collect, timeout=0.1, **options)
        except Exception as error:
            self.error = error

    def _collect(self, items):
        self.items += items
        return self._leaving

    @property
    def records(self):
        return [item for item in self.items if isinstance(item, Record)]

    @property
    def values(self):
        return [record.value for record in self.records]

    @property
    def samples(self):
        return [item for item in self.items if isinstance(item, Sample)]

    @property
    def notices(self):
        return [item.kind for item in self.items if isinstance(item, Notice)]

    def until(self, condition, what="the watch"):
        def met():
            assert self.error is None, self.error
            return condition()

        return wait_for(met, what)

    def sees(self, value):
        self.until(lambda: value in self.values, f"a record of {value}")


class Relay:
    """Passes TCP from a loopback port on to a store."""

    def __init__(self, store):
        self._store = store
        self._server = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.url = f"https://127.0.0.1:{self._server.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._sockets.append(self._server)
        self.cut()

    def cut(self):
        while self._sockets:
            with suppress(OSError), self._sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._server.accept()
                try:
                    far = socket.create_connection(("127.0.0.1", self._store.port))
                except OSError:
                    near.close()
                    continue
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


def fetch(store, metric, **params):
    """The response of `/v1/fetch`, as a reader gets it."""
    return store.request("GET", "/v1/fetch", store.reader, params={"metric": metric, **params})


def statuses(answer):
    return {host: node["status"] for host, node in answer["nodes"].items()}


def figure(store, name):
    """One of the store's own figures. Reading it fetches `opsys` and waits for nothing."""
    page = store.request("GET", "/metrics?metric=opsys&wait=0", store.reader).text
    return next(int(line.split()[1]) for line in page.splitlines() if line.startswith(name + " "))
