import pytest

from tests.perflog.jobmon.writers import build_driver


@pytest.fixture(scope="package")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("c"), "cc", "-std=c99", "-O2")
