import pytest

from tests.interop.rigs.sandbox import Sandbox


@pytest.fixture
def sandbox():
    """Name it before `store` among a test's arguments, so that the store is on its network."""
    with Sandbox() as opened:
        yield opened
