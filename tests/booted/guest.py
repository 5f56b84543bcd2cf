"""A Debian 13 guest under systemd-nspawn: systemd is its first process, and loopback its network.

`python -m tests.booted.guest` builds its root ahead of the tests.
"""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.interop.rigs.sandbox import HOST, Sandbox
from tests.support.commands import ROOT, wait_for
from tests.support.roots import debian_root, our_dependencies

PACKAGES = (
    *("dbus", "systemd-sysv", "cron", "iproute2", "openssl", "procps", "sudo"),
    *("nordugrid-arc-arcctl", "nordugrid-arc-arex", "nordugrid-arc-client"),
    *("nordugrid-arc-plugins-needed", "icinga2-bin", "postfix"),
    *our_dependencies("debian13"),
)

# The guest's disk is a layer in memory over the root, and lasts through a reboot. Of the daemons
# that Debian has enabled, a test enables those that it wants.
_MAKE_DISK = f"""
mkdir /run/{{upper,work,guest}}
mount -t overlay -o "lowerdir=$1,upperdir=/run/upper,workdir=/run/work" none /run/guest
cd /run/guest
rm usr/sbin/policy-rc.d
rm -f etc/systemd/system/{{multi-user,timers}}.target.wants/*
rm -r etc/arc.conf.d etc/grid-security  # They have the test CA that ARC made for itself.
: > etc/resolv.conf
cp /etc/hosts etc/hosts
echo {HOST} > etc/hostname
"""

# Debian 13's systemd needs cgroup v2, which this host may have only beside v1. So nspawn is shown
# a v2 hierarchy that starts at a group of its own. Exit status 133 asks for a reboot.
_BOOT = """
echo $$ > "$1/cgroup.procs"
exec unshare --cgroup --mount --pid --fork --mount-proc bash -euc '
    mount -t cgroup2 none /sys/fs/cgroup
    until systemd-nspawn --boot --directory=/run/guest --bind-ro="$1" --private-network \\
        --register=no --keep-unit --console=passive --resolv-conf=off --timezone=off \\
        --link-journal=no
    do [ $? = 133 ]; done' - "$2"
"""


def root():
    return debian_root("booted", "trixie", PACKAGES)


class Guest(Sandbox):
    """It sees this checkout read-only, and has a /tmp of its own."""

    def __init__(self):
        super().__init__(python="python3")

    def __enter__(self):
        lower, self._pid, self._started = root(), None, []
        self._group = _own_cgroup() / f"perflog-guest-{os.getpid()}"
        self._group.mkdir()
        self._machine = Sandbox().__enter__()
        try:
            self._machine.run("bash", "-euc", _MAKE_DISK, "-", lower)
            self._nspawn = self._machine.start(
                "nspawn", "bash", "-euc", _BOOT, "-", self._group, ROOT
            )
            self._wait_for_boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._machine.__exit__()
        for process in self._started:
            process.wait(60)
        for directory, _, _ in os.walk(self._group, topdown=False):
            os.rmdir(directory)

    def reboot(self):
        self.run("systemctl", "reboot", status=None)
        self._wait_for_boot()

    def unit(self, name, key):
        """One property of a unit, such as `ActiveState`."""
        return self.run("systemctl", "show", "--value", "-p", key, name).stdout.strip()

    def logs(self):
        return self.shell("journalctl --no-pager -n 80")

    def _wait_for_boot(self):
        def first_process():
            assert self._nspawn.poll() is None, self._machine.logs()
            with suppress(OSError):
                for pid in (self._group / "payload/init.scope/cgroup.procs").read_text().split():
                    status = Path(f"/proc/{pid}/status").read_text()
                    if pid != self._pid and re.search(r"(?m)^NSpid:.*\t1$", status):
                        return pid
            return None

        self._pid = wait_for(first_process, "systemd", seconds=120)
        self.path("/run/home").mkdir()
        self.wait_until("systemctl is-system-running | grep -Eq 'running|degraded'", "the boot")


def _own_cgroup():
    mounted = subprocess.check_output(["findmnt", "-fnt", "cgroup2", "-o", "TARGET"], text=True)
    return Path(mounted.strip() + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())


if __name__ == "__main__":
    root()
