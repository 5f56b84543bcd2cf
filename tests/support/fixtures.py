"""Fixtures for every test."""

import pytest

from perfstore.demo.authority import Authority
from tests.support.store import StoreProcess


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ca")


@pytest.fixture
def store(tmp_path, authority):
    with StoreProcess(tmp_path / "store", authority) as process:
        yield process


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    """For tests that neither stop the store nor look beyond their own host's records."""
    root = tmp_path_factory.mktemp("shared-store")
    with StoreProcess(root / "store", Authority(root / "ca")) as process:
        yield process


@pytest.fixture
def site(tmp_path, shared_store):
    from tests.support.site import Site

    return Site(tmp_path / "ce", shared_store)


@pytest.fixture
def front(site):
    """Stands between `site` and its store."""
    from tests.support.front import Front

    with Front(site.store.credential, behind=(site.store, site.credential)) as server:
        site.configure(perflog_url=server.url)
        yield server
