import pytest

from perfstore.demo.authority import Authority
from tests.support.scene import publish_scene
from tests.support.serving import StoreThread


@pytest.fixture(scope="package")
def scene(tmp_path_factory):
    home = tmp_path_factory.mktemp("scene")
    with StoreThread(home / "store", Authority(home / "ca")) as store:
        publish_scene(store)
        yield store
