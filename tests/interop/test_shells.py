"""The shell functions in the shells that must call `date`, and under shellcheck."""

import subprocess

import pytest

from tests.perflog.conftest import perf
from tests.perflog.internal.hooks import test_shell
from tests.perflog.internal.hooks.test_shell import sh
from tests.support.commands import ROOT, run

__all__ = ["perf", "sh"]

globals().update(
    (name, test)
    for name, test in vars(test_shell).items()
    if name.startswith("test_") and not name.startswith("test_bash")
)


@pytest.fixture(params=["dash", "bash without a clock"])
def shell(request, tmp_path, monkeypatch):
    if request.param == "dash":
        return ["dash"]
    (tmp_path / "old").write_text("unset EPOCHREALTIME")  # As in bash 4.
    monkeypatch.setenv("BASH_ENV", str(tmp_path / "old"))
    return ["bash"]


def test_shellcheck_finds_nothing(perf):
    subprocess.run(["shellcheck", *(ROOT / "perflog/internal/hooks").glob("*.sh")], check=True)
    printed = run("perflog", "shell").stdout
    subprocess.run(["shellcheck", "-"], input=printed, text=True, check=True)
