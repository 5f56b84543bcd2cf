"""A Debian root with ARC 7 and Slurm. `DEBIAN=forky` gives ARC 7.2, and the default ARC 7.0.

`python -m tests.arc7.root` builds it ahead of the tests.
"""

import os
import subprocess
import sys
from pathlib import Path

import tomllib
from packaging.requirements import Requirement

from tests.support import roots
from tests.support.commands import ROOT

RELEASE = os.environ.get("DEBIAN") or "trixie"
#: Inside the root: a Python that has what a compute element needs, but not our own packages.
PYTHON = "/opt/test-venv/bin/python"

PACKAGES = (
    *("nordugrid-arc-arcctl", "nordugrid-arc-arex", "nordugrid-arc-client"),
    *("nordugrid-arc-arex-lrms-contrib", "nordugrid-arc-plugins-needed", "munge", "slurm-wlm"),
    *("ca-certificates", "cron", "curl", "iproute2", "logrotate", "openssl", "procps"),
    *("adduser", "perl", "python3", "python3-venv", "time", "tzdata"),
    # Later releases have no HTCondor, and no packages of ours.
    *(("condor", *roots.our_dependencies("debian13")) if RELEASE == "trixie" else ()),
)


def debian_root():
    """The root's directory. A new package or a new dependency of ours is added to it."""
    root = roots.debian_root("arc7" if RELEASE == "trixie" else RELEASE, RELEASE, PACKAGES)
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    with roots.missing_from(root, dependencies) as missing:
        if missing:
            roots.run_in(root, "python3", "-m", "venv", "--without-pip", Path(PYTHON).parents[1])
            _pip_install(root, dependencies)
    if RELEASE != "trixie":
        # Slurm 26 fails a job if its user has no shell from which to get an environment.
        roots.run_in(root, "usermod", "--shell", "/bin/bash", "nobody")
    return root


def _pip_install(root, requirements):
    """This host's pip knows its package index, and installs for the root's Python."""
    (site,) = Path(f"{root}{PYTHON}").parents[1].glob("lib/python3.*/site-packages")
    version = site.parent.name.removeprefix("python")
    options = ["--target", site, "--python-version", version, "--only-binary=:all:", "--upgrade"]
    # pip would evaluate the markers for its own Python.
    wanted = [
        f"{each.name}{each.specifier}"
        for each in map(Requirement, requirements)
        if not each.marker or each.marker.evaluate({"python_version": version})
    ]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *wanted], check=True)


if __name__ == "__main__":
    debian_root()
