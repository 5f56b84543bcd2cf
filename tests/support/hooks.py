"""The hooks for ARC's scripts, installed as `etc/arc-arex.sh` installs them at A-REX's start."""

import os
import pwd
import subprocess
from pathlib import Path

from perflog.internal.config.load import load_config
from systemdata.probes.jobusers import probe_for
from systemdata.recording import take_sample
from tests.perflog.written import records
from tests.support.commands import ROOT, write_arcconf


class Hooks:
    """All of it lies under `home`. The batch system's commands are to be put in `real_bin`."""

    def __init__(self, home, lrms="slurm", arc=None):
        self.home, self.lrms = home, lrms
        self.arc = Path(arc or home / "usr")
        self.real_bin, self.perf = home / "bin", home / "perf"
        self.mirror, self.channel = home / "mirror", home / "channel"
        self.timed_bin, self.record = self.mirror / "perflog/bin", self.mirror / "perflog/record"
        self.runtime_config = home / "arex.cfg"
        self.held = None
        for directory in (self.real_bin, self.arc / "share/arc"):
            directory.mkdir(parents=True, exist_ok=True)
        self.perf.mkdir(0o750)
        self.runtime_config.write_text(
            f"[common]\nhostname=ce1.example.org\n[arex]\ncontroldir={home}/control\n"
            f"shared_filesystem=yes\n[lrms]\nlrms={lrms} main\n"
            f"{lrms.removesuffix('pro').lower()}_bin_path={self.real_bin}\n"
        )

    def install(self, source=ROOT / "etc", **changes):
        """Returns what the installer printed."""
        options = {
            "arc": self.arc,
            "config": self.runtime_config,
            "perflogdir": self.perf,
            "mirror": self.mirror,
            "channel": self.channel,
            "scripts": "yes",
            "provider": "no",
            "user": pwd.getpwuid(os.getuid()).pw_name,
            "trial-uid": os.getuid(),
            **changes,
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        command = ["perl", source / "arex-hooks/install.pl", *flags]
        said = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, umask=0o077)
        self.close()
        if (self.channel / "pipe").exists():
            self.held = os.open(self.channel / "pipe", os.O_RDWR)
            subprocess.run([self.record, "admit"], check=True)
        return said

    def collect(self):
        subprocess.run([self.record, "collect"], check=True)

    def close(self):
        """Let go of the pipe, as A-REX does when it ends."""
        if self.held is not None:
            os.close(self.held)
            self.held = None

    def accept(self, *jobs):
        """Give the control directory these jobs."""
        (self.home / "control").mkdir(exist_ok=True)
        for job in jobs:
            (self.home / f"control/job.{job}.local").touch()

    def config(self):
        arc = f"[arex]\ncontroldir = {self.home}/control\n[lrms]\nlrms = {self.lrms}"
        return load_config(write_arcconf(self.home / "arc.conf", arc, perflogdir=self.perf))

    def drain(self):
        """Run the channel's probe, and return every record of the back ends so far."""
        (result,) = take_sample(self.config(), [probe_for(self.channel)])
        assert result.status == "ok", result.reason
        return records(self.perf / "backends.perflog")
