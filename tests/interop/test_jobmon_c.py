"""The C library's tests again, under the sanitizers and as C++; and in a decimal-comma locale."""

import subprocess

import pytest

from tests.perflog.jobmon import test_c
from tests.perflog.jobmon.writers import build_driver, in_c, job_environment

SANITIZERS = ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

globals().update({name: test for name, test in vars(test_c).items() if name.startswith("test_")})


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("c"), "gcc", "-std=c99", *SANITIZERS)


def test_the_library_builds_and_runs_as_cxx(tmp_path):
    driver = build_driver(tmp_path / "build", "g++", "-x", "c++", "-std=c++11", "-O2")
    in_c(driver, [("add", "n", 3)], job_environment(tmp_path))
    assert (tmp_path / "7.progress").read_text() == "n = 3\n"


def test_a_locales_decimal_comma_stays_out_of_the_file(driver, tmp_path):
    subprocess.run(
        ["localedef", "-i", "nb_NO", "-f", "UTF-8", tmp_path / "nb_NO.UTF-8"], check=True
    )
    environment = job_environment(tmp_path, LOCPATH=str(tmp_path), LC_ALL="nb_NO.UTF-8")
    environment["ASAN_OPTIONS"] = "detect_leaks=0"  # glibc keeps LOCPATH's pieces for good.
    calls = [("comma", "", 0), ("progress", "t", 0.5), ("commit", "", 0), ("add", "t", 1)]
    assert set(in_c(driver, calls, environment)) == {test_c.OK}
    assert (tmp_path / "7.progress").read_text() == "t = 1.5\n"
