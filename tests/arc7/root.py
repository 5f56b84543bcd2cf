"""A Debian 13 root with ARC 7, Slurm and HTCondor. It is built once, and tests never change it.

`python -m tests.arc7.root` builds it ahead of the tests. Only building uses the network.
"""

import fcntl
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import tomllib

from tests.support.commands import PEERS, ROOT

#: Inside the root: a Python that has what a compute element needs, but not our own packages.
PYTHON = "/opt/test-venv/bin/python"

PACKAGES = (
    *("nordugrid-arc-arcctl", "nordugrid-arc-arex", "nordugrid-arc-client"),
    *("nordugrid-arc-arex-lrms-contrib", "nordugrid-arc-plugins-needed"),
    *("condor", "munge", "slurm-wlm"),
    *("ca-certificates", "cron", "curl", "iproute2", "logrotate", "openssl", "procps"),
    *("adduser", "perl", "python3", "python3-venv", "time", "tzdata"),
    # What our Debian packages depend on.
    *("python3-charset-normalizer", "python3-click", "python3-cryptography", "python3-dateutil"),
    *("python3-jinja2", "python3-numpy", "python3-openssl", "python3-psutil", "python3-requests"),
    *("python3-tzlocal", "python3-urllib3"),
)

_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "LC_ALL": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
}


def debian_root():
    """The root's directory. A new package or a new dependency of ours is added to it."""
    root, stamp = PEERS / "arc7", PEERS / "arc7.contents"
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    PEERS.mkdir(exist_ok=True)
    with (PEERS / "arc7.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        installed = set(stamp.read_text().splitlines()) if stamp.exists() else set()
        if not installed:
            _bootstrap(root)
        if set(PACKAGES) - installed:
            _run("chroot", root, "apt-get", "update", "-q")
            _run("chroot", root, "apt-get", "install", "-qy", "--no-install-recommends", *PACKAGES)
            _run("chroot", root, "apt-get", "clean")
        if set(dependencies) - installed:
            _run("chroot", root, "python3", "-m", "venv", Path(PYTHON).parents[1])
            # This host's pip knows its package index, and installs for the root's Python.
            _pip_install(root, dependencies)
        stamp.write_text("\n".join(sorted({*installed, *PACKAGES, *dependencies})))
    return root


def _bootstrap(root):
    listed = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(listed, text=True).split()
    assert mirrors, "this host's apt knows no Debian mirror; run apt-get update"
    if root.exists():
        shutil.rmtree(root)  # What a build that failed has left.
    _run("debootstrap", "--variant=minbase", "trixie", root, mirrors[0])
    # Left alone, Debian would start each daemon on this host's network.
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    # A-REX's package makes a certificate for `hostname -f`, and fails without a name.
    (root / "etc/hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")


def _pip_install(root, requirements):
    (site,) = Path(f"{root}{PYTHON}").parents[1].glob("lib/python3.*/site-packages")
    version = site.parent.name.removeprefix("python")
    options = ["--target", site, "--python-version", version, "--only-binary=:all:", "--upgrade"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *requirements], check=True)


def _run(*command):
    """Whatever the command mounts or starts ends with it."""
    private = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    subprocess.run([*private, *command], env=_ENVIRONMENT, stdin=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    debian_root()
