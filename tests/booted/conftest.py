"""Tests of our packages on a booted system. Those of one file share a guest, and run in order."""

import pytest

from tests.booted.guest import Guest
from tests.interop.rigs.arex import Arex


@pytest.fixture(scope="module")
def guest():
    with Guest() as booted:
        yield booted


@pytest.fixture(scope="module")
def ce(guest):
    """ARC 7 under its own units, with the fork back end."""
    element = Arex(guest, port=443)
    guest.shell("systemctl enable --now arc-arex arc-arex-ws")
    element.make_user()
    return element
