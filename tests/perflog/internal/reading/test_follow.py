import gzip
import itertools
import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflog.internal.compression import zstd
from perflog.internal.reading import tail
from perflog.internal.reading.follow import Follower
from perflog.internal.reading.stream import content_of
from tests.support.commands import argv, run, wait_for, write_arcconf

UTC = timezone.utc


def line(number):
    return f"{datetime.now(UTC):%FT%T}Z\tDTR_total\t{number}\t0 ns\n".encode()


class Host:
    """A perflog directory, and all that writers, logrotate and the publisher do to it."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.live = self.directory / "data.perflog"
        self.spool = self.directory / "spool"
        self.spool.mkdir(0o700)
        self.written = []
        self._names = itertools.count(1)

    def write(self, path=None):
        self.written.append(len(self.written))
        with open(path or self.live, "ab") as file:
            file.write(line(self.written[-1]))

    def rotate(self):
        if self.live.exists() and self.live.stat().st_size:
            return self.live.rename(self._spool_name())
        return None

    def logrotate(self):
        if self.live.exists():
            self.live.rename(self._leftover_name())
            self.live.touch()

    def copytruncate(self):
        if self.live.exists():
            self._leftover_name().write_bytes(self.live.read_bytes())
            os.truncate(self.live, 0)

    def compress(self):
        for path in list(self.directory.glob("*.perflog-*[0-9]")):
            self._convert(path, Path(f"{path}.gz"), gzip.compress)

    def take_over(self):
        for path in list(self.directory.glob("*.perflog-*")):
            if path.suffix == ".gz":
                target = Path(f"{self._spool_name()}.zst")
                self._convert(path, target, lambda data: zstd.compress(gzip.decompress(data)))
            else:
                path.rename(self._spool_name())

    def _convert(self, path, target, change):
        target.write_bytes(change(path.read_bytes()))
        os.utime(target, ns=(0, path.stat().st_mtime_ns))
        path.unlink()

    def _spool_name(self):
        return self.spool / f"data-{next(self._names)}.perflog"

    def _leftover_name(self):
        return Path(f"{self.live}-{next(self._names)}")


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def following(host, **options):
    return closing(Follower(host.directory, UTC, **{"on_error": pytest.fail, **options}))


def drain(follower):
    values = []
    while True:
        values += [item.value for news in follower.poll() for item in news.items]
        if not follower.behind:
            return values


_STEPS = ["write"] * 3 + ["rotate", "logrotate", "copytruncate", "compress", "take_over"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(_STEPS)), st.lists(st.sampled_from([*_STEPS, "poll"]), min_size=9))
def test_every_new_line_is_seen_once_whatever_happens_between_polls(before, after):
    with tempfile.TemporaryDirectory() as directory:
        host = Host(directory)
        for step in before:
            getattr(host, step)()
        old, seen = len(host.written), []
        with following(host) as follower:
            for step in [*after, "poll", "poll"]:
                if step == "poll":
                    seen += drain(follower)
                else:
                    getattr(host, step)()
        assert sorted(seen) == host.written[old:]


def test_a_copy_that_is_seen_before_the_truncation_adds_only_what_was_missed(host):
    with following(host) as follower:
        host.write()
        assert drain(follower) == [0]
        copy = Path(f"{host.live}.1")
        copy.write_bytes(host.live.read_bytes())
        assert drain(follower) == []
        host.write()
        copy.write_bytes(host.live.read_bytes())
        os.truncate(host.live, 0)
        host.write()
        assert drain(follower) == [1, 2]


@pytest.mark.parametrize("copied", [10, None], ids=["in part", "whole"])
@pytest.mark.parametrize("truncated_before", [False, True], ids=["new file", "emptied file"])
def test_a_copy_that_is_seen_before_its_original_adds_nothing(host, copied, truncated_before):
    with following(host) as follower:
        if truncated_before:
            host.write()
            assert drain(follower) == [0]
            host.copytruncate()
        host.write()
        copy = Path(f"{host.live}.1")
        copy.write_bytes(host.live.read_bytes()[:copied])
        assert drain(follower) == host.written[-1:]
        host.write()
        copy.write_bytes(host.live.read_bytes())
        os.truncate(host.live, 0)
        host.write()
        assert drain(follower) == host.written[-2:]


def test_a_truncation_during_the_first_read_of_a_file_loses_and_doubles_nothing(host, monkeypatch):
    pread = os.pread

    def interrupted(descriptor, size, offset):
        if size < 2**14:  # Only a look at the first bytes.
            return pread(descriptor, size, offset)
        monkeypatch.setattr(os, "pread", pread)
        host.write()
        data = pread(descriptor, size, offset)
        host.copytruncate()
        host.write()
        return data

    host.live.touch()
    with following(host) as follower:
        monkeypatch.setattr(os, "pread", interrupted)
        assert drain(follower) + drain(follower) == [0, 1]


def test_a_file_that_is_truncated_while_it_is_opened_is_not_known_by_a_scrap(host, monkeypatch):
    def interrupted(file):
        content = content_of(file)
        host.copytruncate()
        return content

    host.write()
    monkeypatch.setattr(tail, "content_of", interrupted)
    with host.live.open("rb", buffering=0) as file:
        assert tail.OpenFile.of(file).head == b""


def test_a_slow_writers_line_in_a_rotated_file_is_seen(host):
    host.write()
    with following(host, from_start=True) as follower:
        assert [news[:2] for news in follower.poll()] == [("data.perflog", True)]
        rotated = host.rotate()
        assert follower.poll() == []
        host.write(rotated)
        assert [news[:2] for news in follower.poll()] == [("data.perflog", False)]


def test_a_long_rotated_file_that_grows_gives_only_its_new_line(host):
    rotated = Path(f"{host.live}.1")
    host.write(rotated)
    os.utime(rotated, (0, time.time() - 7200))
    with following(host) as follower:
        host.write(rotated)
        assert drain(follower) == [1]


def test_rotated_files_with_the_same_line_are_all_seen(host):
    same = line(5)
    with following(host) as follower:
        for _ in range(3):
            host.live.write_bytes(same)
            host.rotate()
        assert drain(follower) == [5, 5, 5]


def test_a_line_that_is_half_written_at_the_start_is_waited_for(host):
    whole = line(22045244)
    host.live.write_bytes(line(1) + whole[:-10])
    with following(host) as follower, open(host.live, "ab", buffering=0) as file:
        assert drain(follower) == []
        file.write(whole[-10:])
        assert drain(follower) == [22045244]


def test_since_reads_a_large_spool_with_few_descriptors(host):
    host.write()
    os.utime(host.rotate(), (0, time.time() - 7200))
    for _ in range(300):
        host.write()
        os.utime(host.rotate(), (0, time.time() - 1000 + len(host.written)))
    host.write()
    before, seen = len(os.listdir("/proc/self/fd")), []
    with following(host, since=datetime.now(UTC) - timedelta(hours=1)) as follower:
        while news := follower.poll():
            seen += [item.value for each in news for item in each.items]
            assert len(os.listdir("/proc/self/fd")) <= before + 65
    assert seen == host.written[1:]


def test_one_poll_reads_a_bounded_amount(host):
    with following(host) as follower:
        host.live.write_bytes(line(1) * 40_000)
        (news,) = follower.poll()
        assert follower.behind
        assert len(news.items) + len(drain(follower)) == 40_000


def test_a_fifo_is_reported_once_and_the_rest_is_followed(host):
    errors = []
    os.mkfifo(host.directory / "a.perflog")
    with following(host, on_error=errors.append) as follower:
        host.write()
        assert drain(follower) + drain(follower) == [0]
    assert errors == [f"{host.directory}/a.perflog: not a regular file; remove it"]


def test_watch_follows_the_real_publishers_rotation_until_interrupted(tmp_path):
    (tmp_path / "perf").mkdir(0o750)
    host, output = Host(tmp_path / "perf"), tmp_path / "output"
    config = ["--config", write_arcconf(tmp_path / "arc.conf", perflogdir=host.directory)]
    options = ["--since", "1h", "--where", "value != 2", "--format", "json"]
    with open(output, "w") as file:
        watch = subprocess.Popen(
            argv("perflog", "watch", *config, *options),
            stdout=file,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        for _ in range(2):
            host.write()
            host.logrotate()
            host.compress()
            host.write()
            run("perforator", *config)
        host.write()
        wait_for(lambda: output.read_text().count("\n") >= 4)
        watch.send_signal(signal.SIGINT)
        assert watch.wait() == 0
    finally:
        watch.kill()
    values = [json.loads(each)["value"] for each in output.read_text().splitlines()]
    assert sorted(values) == [0, 1, 3, 4]


def test_a_plain_copy_that_is_found_after_its_compressed_twin_is_not_read_again(tmp_path):
    """logrotate removes the plain file only after it has written the compressed one."""
    host = Host(tmp_path)
    with following(host) as follower:
        host.write()
        content = host.live.read_bytes()
        os.truncate(host.live, 0)
        (tmp_path / "data.perflog.1.gz").write_bytes(gzip.compress(content))
        assert drain(follower) == host.written
        (tmp_path / "data.perflog.1").write_bytes(content)
        assert drain(follower) == []
