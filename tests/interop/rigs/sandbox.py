"""A throwaway host: private network, mounts, processes and name, with only loopback."""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.commands import ROOT

HOST = "ce1.example.org"

# What the host's own settings would do to a peer inside is left out, as cron leaves it out.
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/run/home", "LC_ALL": "C.UTF-8"}

# $1 becomes the root directory, under a layer in memory that takes every change. $2 stays visible.
_CHANGE_ROOT = """
mount -t tmpfs -o mode=755 none /run
mkdir /run/{lower,upper,work,root}
mount --bind "$1" /run/lower
mount -t overlay -o lowerdir=/run/lower,upperdir=/run/upper,workdir=/run/work none /run/root
cd /run/root
mount --rbind /dev dev
mount --bind /tmp tmp
mount -t proc none proc
mount --bind -o ro proc/sys proc/sys  # Many of these settings are the whole machine's.
mount -t sysfs -o ro none sys
mkdir -p ".$2"
mount --bind -o ro "$2" ".$2"
pivot_root . mnt
cd /
hash -r
umount --lazy /mnt
: > /etc/resolv.conf
"""

_SET_UP = f"""
mount -t tmpfs -o mode=755 none /run
cp -a /etc /run/etc
mount --bind /run/etc /etc
for directory in /var/log /var/spool; do mount -t tmpfs -o mode=755 none $directory; done
mount -t tmpfs none /dev/shm
mkdir /run/home
rm -rf /etc/arc.conf /etc/arc.conf.d /etc/default/arc-arex /etc/grid-security
hostname {HOST}
printf '127.0.0.1 localhost\\n127.0.0.2 {HOST} {HOST.split(".")[0]}\\n' > /etc/hosts
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # Slurm resolves with AI_ADDRCONFIG, which ignores 127.0.0.1.
echo ready
read -r _  # As the first process, bash reaps the daemons. They all end when this read does.
"""


class Sandbox:
    """While it is open, this thread and what it starts are on the sandbox's network too.

    So a store started afterwards can be reached from both sides. Both sides also see /tmp.

    With `root`, the sandbox runs that directory's system instead of this host's, and may change
    all of it, as by installing packages. It then sees this checkout read-only. `python` is the
    interpreter that runs our commands inside.
    """

    def __init__(self, root=None, python=sys.executable):
        self.python = python
        self._set_up = [_CHANGE_ROOT + _SET_UP, "set-up", root, ROOT] if root else [_SET_UP]

    def __enter__(self):
        namespaces = [
            "--net",
            "--mount",
            "--uts",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ]
        self._holder = subprocess.Popen(
            ["unshare", *namespaces, "bash", "-euc", *self._set_up],
            env=_ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n", "the sandbox needs root and iproute2"
        holder = self._holder.pid
        self._pid = int(Path(f"/proc/{holder}/task/{holder}/children").read_text())
        self._started = []
        self._home_network = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        _join_network(os.open(f"/proc/{self._pid}/ns/net", os.O_RDONLY))
        return self

    def __exit__(self, *_):
        _join_network(self._home_network)
        self._holder.stdin.close()
        for process in [*self._started, self._holder]:
            process.send_signal(signal.SIGCONT)  # nsenter stops when its child is stopped.
            process.wait(60)
        self._holder.stdout.close()

    def path(self, inside):
        """How this process reaches a path of the sandbox."""
        return Path(f"/proc/{self._pid}/root{inside}")

    def write(self, inside, text, mode=0o644):
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)

    def run(self, *command, status=0, env=None, cwd=ROOT, **options):
        """Run a command inside. `status=None` accepts any exit status."""
        options.setdefault("timeout", 240)
        if "input" not in options:
            options["stdin"] = subprocess.DEVNULL
        result = subprocess.run(
            self._enter(command, env, cwd), capture_output=True, text=True, **options
        )
        said = f"{command[0]}: exit {result.returncode}: {result.stdout}{result.stderr}"
        assert status in (None, result.returncode), said
        return result

    def shell(self, script, **options):
        """The output of a script that must succeed."""
        return self.run("bash", "-euc", script, **options).stdout

    def start(self, name, *command, env=None, cwd=ROOT):
        """Run a command until the sandbox closes, with its output in /var/log/NAME.out."""
        with self.path(f"/var/log/{name}.out").open("ab") as log:
            process = subprocess.Popen(
                self._enter(command, env, cwd), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._started.append(process)
        return process

    def wait_until(self, script, what, seconds=120, env=None):
        """Wait for a script to succeed."""
        loop = f"until {script}; do sleep 0.3; done"
        command = ["timeout", seconds, "bash", "-c", loop]
        result = self.run(*command, status=None, env=env, timeout=seconds + 60)
        assert result.returncode == 0, f"gave up waiting for {what}\n{self.logs()}"

    def disturb(self, program, script):
        """From now on, run a shell script before `program`, such as `sleep 3` or `exit 1`.

        A later call replaces the script, and an empty one ends the disturbance.
        """
        folder = f"/run/disturbed/{program}"
        is_new = not self.path(folder).exists()
        self.write(f"{folder}/next", script)
        self.shell(f"chmod 755 /run/disturbed {folder}; mv {folder}/next {folder}/script")
        if is_new:
            stand_in = f'#!/bin/sh\n. {folder}/script\nexec {folder}/{program} "$@"\n'
            self.write(f"{folder}/stand-in", stand_in, 0o755)
            self.shell(
                f'real=$(command -v {program}); cp "$real" {folder}/{program};'
                f' mount --bind {folder}/stand-in "$real"'
            )

    def logs(self):
        """The end of each log, for a failure's message."""
        return self.shell(r"find /var/log -type f ! -path '*/perfdata/*' | xargs -r tail -vn 15")

    def _enter(self, command, env, cwd):
        settings = [f"{name}={value}" for name, value in {**_ENVIRONMENT, **(env or {})}.items()]
        enter = ["nsenter", "-t", self._pid, "--net", "--mount", "--uts", "--pid"]
        return list(map(str, [*enter, "env", "-i", "-C", cwd, *settings, *command]))


def _join_network(descriptor):
    try:
        if ctypes.CDLL(None, use_errno=True).setns(descriptor, 0) != 0:
            raise OSError(ctypes.get_errno(), "setns")
    finally:
        os.close(descriptor)
