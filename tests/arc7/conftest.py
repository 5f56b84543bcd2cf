"""Tests against ARC 7, in a Debian 13 root. They use the rigs of tests/interop."""

import pytest

from tests.arc7.root import PYTHON, debian_root
from tests.interop.rigs.sandbox import Sandbox


@pytest.fixture(scope="session")
def root():
    return debian_root()


@pytest.fixture
def sandbox(root):
    """Name it before `store` among a test's arguments, so that the store is on its network."""
    with Sandbox(root, PYTHON) as opened:
        yield opened
