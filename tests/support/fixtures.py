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
