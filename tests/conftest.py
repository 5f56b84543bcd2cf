import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.fixtures"]


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    """Keep the machine's own arc.conf, store and batch job out of every test."""
    for name in list(os.environ):
        if name.startswith(("PERFLOG_", "PERFSTORE_", "ARC_")) or name.endswith("JOB_ID"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ARC_CONFIG", os.devnull)
