"""The real OpenSearch, on loopback, from `$PEERS_DIR/opensearch`."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import requests

from tests.support.commands import PEERS, wait_for

#: A small heap, and only the compiler that is quick to start.
LIGHT = ("-Xms512m", "-Xmx512m", "-XX:TieredStopAtLevel=1")


class OpenSearchProcess:
    """One node that can be stopped and started again, on the same ports and data.

    `cluster` has the settings by which it founds or joins a cluster.
    """

    def __init__(self, java_options=LIGHT, cluster=None):
        self.java_options = java_options
        self.cluster = cluster or {"discovery.type": "single-node"}
        self.port = self.transport_port = 0
        self.process = None
        self.session = requests.Session()
        self.session.trust_env = False
        # OpenSearch refuses to run as root.
        self.user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def __enter__(self):
        # Not under pytest's own directory, which only its owner can enter.
        self.directory = Path(tempfile.mkdtemp(prefix="opensearch-", dir="/tmp"))
        try:
            self._install()
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.session.close()
        shutil.rmtree(self.directory)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def request(self, method, path, **options):
        response = self.session.request(method, self.url + path, timeout=300, **options)
        assert response.ok, response.text
        return response.json()

    def start(self):
        ports, log = self.directory / "logs/http.ports", self.directory / "output.log"
        ports.unlink(missing_ok=True)
        settings = {
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": self.transport_port,
            "node.portsfile": "true",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
            "path.data": self.directory / "data",
            "path.logs": self.directory / "logs",
            **self.cluster,
        }
        environment = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(self.directory / "jvm"),
            "OPENSEARCH_PATH_CONF": str(self.directory / "config"),
            "OPENSEARCH_TMPDIR": str(self.directory / "tmp"),
        }
        user = self.user
        identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}
        program = self.directory / "home/bin/opensearch"
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [program, *(f"-E{name}={value}" for name, value in settings.items())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.directory,
                env=environment,
                **identity,
            )

        def listening():
            assert self.process.poll() is None, f"OpenSearch ended:\n{log.read_text()[-5000:]}"
            return ports.exists() and ports.read_text().split()

        self.port = int(wait_for(listening, "OpenSearch", seconds=280)[0].rpartition(":")[2])
        self.transport_port = int(ports.with_stem("transport").read_text().rpartition(":")[2])
        self.request("GET", "/_cluster/health?wait_for_status=yellow&timeout=200s")
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(120)

    def _install(self):
        """Make a tree that its user can reach, whoever may enter the directories above the peer."""
        prefix = PEERS / "opensearch"
        home = prefix / "libexec/opensearch"
        assert home.is_dir(), f"OpenSearch is not in {prefix}: run make interop"
        leave = shutil.ignore_patterns("ingest-geoip", "transport-grpc", "src.zip", "jmods", "man")
        for source, name in ((home, "home"), (prefix / "lib/jvm", "jvm")):
            shutil.copytree(source, self.directory / name, ignore=leave, copy_function=_link)
        for library in (prefix / "lib").glob("libz.so*"):  # Java looks for it beside itself.
            _link(library, self.directory / "jvm/lib" / library.name)
        shutil.copytree(home / "config", self.directory / "config")
        for name in ("home/plugins", "data", "logs", "tmp"):
            (self.directory / name).mkdir(exist_ok=True)
        options = self.directory / "config/jvm.options"
        shipped = [line for line in options.read_text().splitlines() if _is_needed(line)]
        options.write_text("\n".join([*shipped, "-XX:-UsePerfData", *self.java_options]))
        if self.user:
            directories = [Path(path) for path, _, _ in os.walk(self.directory)]
            for path in (*directories, *(self.directory / "config").iterdir()):
                os.chown(path, self.user.pw_uid, self.user.pw_gid)


def _is_needed(option):
    return not any(word in option for word in ("-Xms", "-Xmx", "logs/", "HeapDump"))


def _link(source, target):
    """A hard link where that will do, since there are hundreds of megabytes."""
    if os.stat(source).st_mode & 0o004:
        try:
            return os.link(os.path.realpath(source), target)
        except OSError:
            pass
    shutil.copy(source, target)
    return os.chmod(target, 0o755)
