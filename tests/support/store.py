"""A real `perfstore serve` on loopback."""

import json
import re
import signal
import subprocess

import requests

from tests.support.commands import argv, start, wait_for, write_arcconf


class StoreProcess:
    """A store that can be stopped, killed and started again, on the same port and data."""

    def __init__(self, directory, authority, *options, data=None):
        directory.mkdir(parents=True, exist_ok=True)
        self.authority = authority
        self.options = list(options)
        self.data = data or directory / "data"
        self.credential = authority.host("localhost", "127.0.0.1")
        self.reader = authority.person("Test Reader")
        self.readers_file = directory / "readers"
        self.readers_file.write_text(self.reader.subject + "\n")
        self.log_file = directory / "store.log"
        self.port = 0
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        return f"https://127.0.0.1:{self.port}"

    @property
    def log(self):
        """What the store has logged since it was last started."""
        return self.log_file.read_text(errors="replace")

    @property
    def local_ui(self):
        return re.search(r"local UI on (http://[\d.:]+)", self.log)[1]

    @property
    def local_login(self):
        """The local UI's URL with its token."""
        return re.search(r"local UI on (\S+)", self.log)[1]

    def start(self, **popen_options):
        # No test depends on this machine's free space. An earlier release, which `cwd` selects,
        # keeps no reserve and has no such option.
        reserve = () if "cwd" in popen_options else ("--reserve", "1M")
        command = argv(
            *("perfstore", "serve", "--data", self.data, "--listen", f"127.0.0.1:{self.port}"),
            *("--cert", self.credential.cert, "--key", self.credential.key),
            *("--ca-dir", self.authority.ca_dir, "--readers", self.readers_file),
            *(*reserve, *self.options),
        )
        with self.log_file.open("wb") as log:
            self.process = start(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **popen_options
            )

        def listening():
            assert self.process.poll() is None, f"the store ended:\n{self.log}"
            return re.search(r"listening on https://127\.0\.0\.1:(\d+)\s", self.log)

        try:
            self.port = int(wait_for(listening, "the store to listen", seconds=120)[1])
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self, how=signal.SIGTERM):
        """End the store and return its exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(90)
        finally:
            self.process.kill()

    def kill(self):
        return self.stop(signal.SIGKILL)

    def session(self, credential):
        """A plain requests session that shows `credential`, or no certificate for `None`."""
        session = requests.Session()
        session.trust_env = False
        session.verify = str(self.authority.ca_dir)
        session.cert = credential and (str(credential.cert), str(credential.key))
        return session

    def request(self, method, path, credential, **options):
        with self.session(credential) as session:
            return session.request(method, self.url + path, timeout=200, **options)

    def put(self, credential, filename, body, **headers):
        """Upload `body`. `offset=0` stands for the header `Perflog-Offset: 0`, and so on."""
        headers = {f"Perflog-{name.title()}": str(value) for name, value in headers.items()}
        return self.request(
            "PUT", f"/v1/perflogs/{filename}", credential, data=body, headers=headers
        )

    def query(self, route, **params):
        """The rows of `/v1/ROUTE`, as a reader sees them."""
        response = self.request("GET", f"/v1/{route}", self.reader, params=params)
        assert response.status_code == 200, response.text
        return [json.loads(line) for line in response.content.splitlines()]

    def client_options(self, credential=None):
        """What `perfstore records` and its kin need to reach this store."""
        credential = credential or self.reader
        return [
            *("--url", self.url, "--ca-dir", self.authority.ca_dir),
            *("--cert", credential.cert, "--key", credential.key),
        ]

    def compute_element(self, directory, name="ce1.example.org", extra="", **options):
        """Write the arc.conf of a host that logs to `directory/perfdata` and publishes here."""
        directory.mkdir(parents=True, exist_ok=True)
        credential = self.authority.host(name)
        settings = {
            "perflogdir": directory / "perfdata",
            "perflog_url": self.url,
            "perflog_cert": credential.cert,
            "perflog_key": credential.key,
            "perflog_cert_dir": self.authority.ca_dir,
            **options,
        }
        common = f"[common]\nhostname = {name}\n{extra}"
        return write_arcconf(directory / "arc.conf", common, **settings)
