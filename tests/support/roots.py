"""Roots of other Debian releases, under `$PEERS_DIR`. Tests never change one.

Only building a root uses the network.
"""

import fcntl
import shutil
import socket
import subprocess
from contextlib import contextmanager

import tomllib

from tests.support.commands import PEERS, ROOT

_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "LC_ALL": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
}


def our_dependencies(distribution):
    """What a root needs before our packages can be installed in it with no network."""
    packages = tomllib.loads((ROOT / "packaging/distributions.toml").read_text())[distribution]
    supplied = (packages[name]["supplied"].values() for name in packages if "perflog" in name)
    return (
        "adduser",
        "ca-certificates",
        "perl",
        "python3",
        "tzdata",
        *sorted(set().union(*supplied)),
    )


def debian_root(name, release, packages):
    """The root's directory. It is built once, and a package that it lacks is added."""
    root = PEERS / name
    with missing_from(root, packages) as missing:
        if not root.with_suffix(".contents").exists():
            _bootstrap(root, release)
        if missing:
            # The root uses this host's mirror, so it takes this host's rule on an index's age.
            rule = subprocess.check_output(["apt-config", "dump", "Acquire::Check-Valid-Until"])
            (root / "etc/apt/apt.conf.d/as-the-host").write_bytes(rule)
            run_in(root, "apt-get", "update", "-q")
            run_in(root, "apt-get", "install", "-qy", "--no-install-recommends", *packages)
            run_in(root, "apt-get", "clean")
    return root


@contextmanager
def missing_from(root, wanted):
    """Lock a root and give what it lacks. That counts as installed once the block has ended."""
    PEERS.mkdir(exist_ok=True)
    stamp = root.with_suffix(".contents")
    with root.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        installed = set(stamp.read_text().splitlines()) if stamp.exists() else set()
        yield set(wanted) - installed
        stamp.write_text("\n".join(sorted({*installed, *wanted})))


def run_in(root, *command):
    """/proc is read-only there, so that no package can change a setting of this kernel."""
    _run("sh", "-ec", 'mount -t proc -o ro none "$1/proc"; exec chroot "$@"', "-", root, *command)


def _bootstrap(root, release):
    listed = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(listed, text=True).split()
    assert mirrors, "this host's apt knows no Debian mirror; run apt-get update"
    if root.exists():
        shutil.rmtree(root)  # What a build that failed has left.
    # Debian 12's debootstrap knows no release after trixie, and every release has sid's script.
    _run("debootstrap", "--variant=minbase", release, root, mirrors[0], "sid")
    (root / "etc/dpkg/dpkg.cfg.d/quick").write_text("force-unsafe-io\n")
    # Left alone, Debian would start each daemon on this host's network.
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    # A-REX's package makes a certificate for `hostname -f`, and fails without a name.
    (root / "etc/hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")


def _run(*command):
    """Whatever the command mounts or starts ends with it."""
    private = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    subprocess.run([*private, *command], env=_ENVIRONMENT, stdin=subprocess.DEVNULL, check=True)
