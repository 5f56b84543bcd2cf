import pytest

from perfstore.demo.authority import Authority
from tests.support.busy_site import publish_sites
from tests.support.serving import StoreThread


@pytest.fixture(scope="package")
def sites(tmp_path_factory):
    home = tmp_path_factory.mktemp("sites")
    with StoreThread(home / "store", Authority(home / "ca")) as store:
        publish_sites(store)
        yield store
