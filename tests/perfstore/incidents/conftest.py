from contextlib import closing

import pytest

from tests.perfstore.incidents.timeline import Timeline


@pytest.fixture
def site(tmp_path):
    with closing(Timeline(tmp_path / "data")) as timeline:
        yield timeline
