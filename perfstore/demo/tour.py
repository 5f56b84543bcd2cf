"""The whole path on loopback: log, sample, publish over mutual TLS, and query."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from perflog.internal.errors import PerflogError
from perfstore.demo import fleet
from perfstore.demo.authority import Authority
from perfstore.http.settings import Limits, ServeSettings
from perfstore.server.ports import serving_in_thread

_AREX_OUTPUT = Path(__file__).with_name("arc6-slurm")


@contextmanager
def started(home: Path, show: Callable[[str], None], local_ui: int | None) -> Iterator[Tour]:
    """A store under a throwaway CA, both kept in `home`."""
    authority = Authority(home / "ca")
    authority.publish_crl()
    server, reader = authority.host("localhost", "127.0.0.1"), authority.person("Demo Reader")
    (home / "readers").write_text(reader.subject + "\n")
    settings = ServeSettings(
        *(home / "store", "127.0.0.1", 0, server.cert, server.key, authority.ca_dir),
        readers=home / "readers",
        local_ui=local_ui,
        notice=fleet.NOTICE,
        limits=Limits(reserve=2**20),  # A throwaway store must work in a small /tmp.
    )
    with serving_in_thread(settings) as endpoints:
        show(f"A store listens on {endpoints.url}, and trusts only a throwaway CA.")
        access = ["--url", endpoints.url, "--ca-dir", str(authority.ca_dir)]
        access += ["--cert", str(reader.cert), "--key", str(reader.key)]
        yield Tour(home, authority, endpoints.url, endpoints.local_url, access, show)


@dataclass
class Tour:
    """Each step runs the real commands, as a compute element or a reader would."""

    _home: Path
    _authority: Authority
    _url: str
    dashboard: str | None
    #: The options that let a client command in as a reader.
    access: list[str]
    _show: Callable[[str], None]
    #: The simulated hosts, by their arc.conf.
    _fleet: dict[Path, fleet.Simulated] = field(default_factory=dict)
    #: The arc.conf of each host that has an agent.
    _sampled: list[Path] = field(default_factory=list)

    def publish_this_host(self) -> None:
        control, session = self._home / "control", self._home / "session"
        # No A-REX runs here. With ARC 5's block, the sampler does not look for one.
        arex = f"[grid-manager]\ncontroldir = {control}\nsessiondir = {session}\nlrms = fork\n"
        conf = self._compute_element("this-host.example", arex)
        self._show("Timing real work through the loggers, as this-host.example.")
        self._run("perfstore.demo.workload", str(control), str(session), conf=conf)
        self._show("Sampling it with systemdata, and publishing with perforator.")
        self._run("systemdata", conf=conf)
        self._run("perforator", conf=conf)

    def publish_arex_output(self) -> None:
        self._show("Publishing what a real A-REX 6.17 wrote for 20 Slurm jobs, as arex.example.")
        conf = self._compute_element("arex.example")
        for file in _AREX_OUTPUT.iterdir():
            shutil.copyfile(file, conf.with_name("perfdata") / file.name)
        self._run("perforator", conf=conf)

    def publish_fleet(self, sites: Sequence[fleet.Site] = fleet.FLEET) -> None:
        self._show(f"Publishing the records of {len(sites)} simulated compute elements.")
        now = datetime.now(UTC)
        for site in sites:
            self._fleet[self._compute_element(site.host)] = fleet.Simulated(site, now)
        self.advance_fleet()

    def advance_fleet(self) -> None:
        """Publish what the simulated hosts have written since the last call."""

        def publish(conf: Path) -> None:
            with (conf.with_name("perfdata") / "simulated.perflog").open("ab") as file:
                file.write(self._fleet[conf].lines_until(datetime.now(UTC)))
            self._run("perforator", conf=conf)

        with ThreadPoolExecutor(2) as threads:
            list(threads.map(publish, self._fleet))

    def sample_nodes(self) -> None:
        """Do cron's work for the hosts that have agents, which would otherwise fall silent."""
        for conf in self._sampled:
            self._run("systemdata", conf=conf)
            self._run("perforator", conf=conf)

    @contextmanager
    def agents(self) -> Iterator[None]:
        """Live agents, for the live page. Both sample this machine."""
        confs = self._home / "this-host.example/arc.conf", self._compute_element("worker.example")
        self._run("systemdata", conf=confs[1])
        self._sampled += confs
        command = [sys.executable, "-m", "perforator", "agent"]
        with ExitStack() as stack:
            for conf in confs:
                agent = subprocess.Popen(command, env=_environment(conf), stderr=subprocess.DEVNULL)
                stack.enter_context(agent)
                stack.callback(agent.terminate)
            yield

    def query(self, *words: str) -> None:
        shown = " ".join(f"'{word}'" if " " in word else word for word in words)
        self._show(
            f"\n$ perfstore {shown}\n{self._run('perfstore', *words, *self.access).rstrip()}"
        )

    def _compute_element(self, name: str, blocks: str = "") -> Path:
        credential, conf = self._authority.host(name), self._home / name / "arc.conf"
        conf.parent.mkdir()
        conf.with_name("perfdata").mkdir(0o750)
        conf.write_text(
            f"[common]\nhostname = {name}\n"
            f"x509_host_cert = {credential.cert}\nx509_host_key = {credential.key}\n"
            f"x509_cert_dir = {self._authority.ca_dir}\n{blocks}"
            "[custom:perflog]\nenable_perflog_reporting = yes\n"
            f"perflogdir = {conf.with_name('perfdata')}\nperflog_url = {self._url}\n"
            "perflog_timezone = Europe/Oslo\n"  # Where A-REX's unmarked times were written.
        )
        return conf

    def _run(self, module: str, *arguments: str, conf: Path | None = None) -> str:
        command = [sys.executable, "-m", module, *arguments]
        result = subprocess.run(command, env=_environment(conf), capture_output=True, text=True)
        if result.returncode:
            raise PerflogError(f"the demo's {module} failed: {result.stderr.strip()}")
        return result.stdout


def _environment(conf: Path | None) -> dict[str, str]:
    kept = {name: text for name, text in os.environ.items() if not name.startswith("PERFLOG_")}
    return {**kept, "ARC_CONFIG": str(conf or os.devnull)}
