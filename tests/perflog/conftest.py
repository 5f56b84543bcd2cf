import pytest

import perflog
from perflog.internal.writing import appender, guest


@pytest.fixture
def perf(tmp_path, monkeypatch):
    """Switch logging on into a directory that is not there yet, here and in child processes."""
    monkeypatch.setenv("PERFLOG_DIR", str(tmp_path / "perf"))
    monkeypatch.setattr(guest, "_reported", set())
    perflog.get_logger("any")
    yield tmp_path / "perf"
    for each in appender._appenders.values():
        each.start_afresh()
