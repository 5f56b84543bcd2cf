"""Installing as users do, into a new environment outside the checkout, from a package index."""

import shutil
import subprocess
import sys

import pytest

from tests.support.commands import ROOT
from tests.system.test_demo import check_demo_output

pytestmark = pytest.mark.timeout(900)


def call(*command, cwd, status=0):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


@pytest.fixture
def bin(tmp_path):
    call(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    yield tmp_path / "venv/bin"
    shutil.rmtree(tmp_path / "venv")


def test_a_wheel_serves_a_compute_element_and_with_its_extra_runs_the_demo(bin, tmp_path):
    call(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    call(bin / "pip", "install", wheel, cwd=tmp_path)
    assert "loadavg" in call(bin / "systemdata", "--print", cwd=tmp_path).stdout
    assert "the store extra" in call(bin / "perfstore", "demo", cwd=tmp_path, status=1).stderr
    call(bin / "perflog", "job", "c-source", "c", cwd=tmp_path)
    assert (tmp_path / "c/jobmon.h").exists()
    for shipped, home in (("man", "share"), ("etc", "share/arc-perflog")):
        for file in (ROOT / shipped).rglob("*"):
            assert (bin.parent / home / file.relative_to(ROOT)).exists()
    asked = "from perforator.enabling.installation import shipped; print(shipped('arc-arex.sh'))"
    found = call(bin / "python", "-c", asked, cwd=tmp_path).stdout
    assert found == f"{bin.parent}/share/arc-perflog/etc/arc-arex.sh\n"

    call(bin / "pip", "install", f"{wheel}[store]", cwd=tmp_path)
    check_demo_output(call(bin / "perfstore", "demo", cwd=tmp_path).stdout)


def test_an_install_from_git_runs_the_demo(bin, tmp_path):
    call(bin / "pip", "install", f"arc-perflog[store] @ git+file://localhost{ROOT}", cwd=tmp_path)
    check_demo_output(call(bin / "perfstore", "demo", cwd=tmp_path).stdout)
