import os
import signal
import sqlite3

import pytest
from hypothesis import HealthCheck, settings

from tests.support import commands, forking

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
# `make soak` runs each test_fuzz file with many more examples, and with new ones each time.
settings.register_profile(
    "long",
    settings.get_profile("seeded"),
    derandomize=False,
    print_blob=True,
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 1)),
)
settings.load_profile("long" if "FUZZ_EXAMPLES" in os.environ else "seeded")

pytest_plugins = ["tests.support.fixtures"]

# `nohup` and a shell's `&` ignore these. Every command that a test starts would inherit that and
# never answer the test's signal, whereas a handler is not inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_configure(config):
    config.addinivalue_line("markers", "unforked: the test's commands do their own imports")
    # The loader only warns of a library that it cannot preload, and the tests would then pass.
    wanted = os.environ.get("EXPECTED_SQLITE", sqlite3.sqlite_version)
    if sqlite3.sqlite_version != wanted:
        raise pytest.UsageError(f"Python has loaded SQLite {sqlite3.sqlite_version}, not {wanted}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Tests with real peers, and those marked `unforked`, start each command from nothing."""
    suite = item.path.relative_to(commands.ROOT / "tests").parts[0]
    is_quick = suite in (
        "conformance",
        "perflog",
        "perforator",
        "perfstore",
        "system",
        "systemdata",
    )
    commands.may_fork = is_quick and not item.get_closest_marker("unforked")


def pytest_unconfigure():
    forking.stop_servers()


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    """Keep the machine's own arc.conf, store and batch job out of every test."""
    for name in list(os.environ):
        if name.startswith(("PERFLOG_", "PERFSTORE_", "ARC_")) or name.endswith("JOB_ID"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ARC_CONFIG", os.devnull)
