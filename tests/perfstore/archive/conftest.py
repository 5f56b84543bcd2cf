import pytest

from perfstore.store import Store
from tests.support.uploads import Clock


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def opened(data, clock):
    """A store in this process."""
    with Store(data, clock=clock) as store:
        yield store
