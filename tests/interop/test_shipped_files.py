"""What we ship for other programs to read, checked by those programs."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import ROOT


def complaints(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


@pytest.mark.parametrize("page", sorted(ROOT.glob("man/*/*")), ids=lambda page: page.name)
def test_mandoc_accepts_a_man_page(page):
    # Below warnings it also reports pages that are not installed, and dates ahead of the clock.
    assert complaints("mandoc", "-Tlint", "-Wwarning", page) == (0, "")


@pytest.mark.parametrize(
    "script",
    [
        ".ci/run",
        "etc/slurm-epilog",
        *(f"scripts/{name}" for name in ("find-python", "install-debs", "install-peers")),
    ],
)
def test_shellcheck_accepts_a_script(script):
    assert complaints("shellcheck", ROOT / script) == (0, "")


def test_systemd_accepts_the_units(tmp_path):
    for unit in (ROOT / "etc/systemd").iterdir():
        text = unit.read_text().replace("/opt/arc-perflog/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name).write_text(text)
    assert complaints("systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()) == (0, "")
