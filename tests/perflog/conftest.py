import pytest

import perflog
from perflog import _appender, _host


@pytest.fixture
def perf(tmp_path, monkeypatch):
    """Switch logging on into a directory that is not there yet, here and in child processes."""
    monkeypatch.setenv("PERFLOG_DIR", str(tmp_path / "perf"))
    monkeypatch.setattr(_host, "_reported", set())
    perflog.get_logger("any")
    yield tmp_path / "perf"
    for appender in _appender._appenders.values():
        appender.start_afresh()
