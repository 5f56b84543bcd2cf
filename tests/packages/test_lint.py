import subprocess

import pytest

from tests.packages.conftest import built
from tests.support.commands import ROOT


@pytest.mark.parametrize("distribution", ["debian12", "debian13"])
def test_lintian_reports_no_error(distribution):
    subprocess.run(["lintian", "--allow-root", "--fail-on=error", *built(distribution)], check=True)


@pytest.mark.parametrize("distribution", ["el9", "el10"])
def test_rpmlint_reports_no_error(distribution):
    command = ["rpmlint", "--config", ROOT / "packaging/rpmlint.toml", *built(distribution)]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    assert "2 packages and 0 specfiles checked; 0 errors" in report, report


def test_shellcheck_accepts_the_maintainer_scripts():
    scripts = [*ROOT.glob("packaging/debian/*.p*inst"), *ROOT.glob("packaging/debian/*.p*rm")]
    subprocess.run(["shellcheck", *scripts], check=True)
