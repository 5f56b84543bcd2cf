import gzip

import pytest

import perflog


def test_what_read_raises_is_exported(tmp_path):
    path = tmp_path / "app.perflog.gz"
    path.write_bytes(gzip.compress(b"\n" * 100)[:-9])
    with pytest.raises(perflog.PerflogError, match="damaged or cut off"):
        list(perflog.read(path))
    with pytest.raises(perflog.PerflogError, match="Mars"):
        list(perflog.read(path, timezone="Mars/Olympus"))
