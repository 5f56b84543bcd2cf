"""An export changes the file that was named, whole or not at all, and nothing else."""

import os
import signal
import subprocess
import sys

import pytest

from perfstore.client import UsageError
from perfstore.client._output_file import output_file


def write(path, content=b"new\n"):
    with output_file(path) as file:
        file.write(content)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out").write_text("old\n")
    return tmp_path / "out"


@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd"])
def test_an_open_descriptor_keeps_what_was_written_to_it(old, folder):
    link = old.with_name("link")
    with old.open("ab") as appending:
        link.symlink_to(f"{folder}/{appending.fileno()}")
        write(link.readlink())
        write(link)
        appending.write(b"later\n")
    assert old.read_text() == "old\nnew\nnew\nlater\n"


def test_a_replaced_file_keeps_its_mode_and_owner(old):
    old.chmod(0o600)
    if os.geteuid() == 0:
        os.chown(old, 1234, 4321)
    before = old.stat()
    write(old)
    assert [getattr(old.stat(), name) for name in ("st_mode", "st_uid", "st_gid")] == [
        *(before.st_mode, before.st_uid, before.st_gid)
    ]
    assert [path.read_text() for path in old.parent.iterdir()] == ["new\n"]


def test_a_read_only_file_is_refused(old, monkeypatch):
    old.chmod(0o444)
    if os.geteuid() == 0:  # Root may write to any file.
        monkeypatch.setattr(os, "access", lambda path, _: bool(os.stat(path).st_mode & 0o200))
    with pytest.raises(UsageError, match="out is not writable"):
        write(old)
    assert old.read_text() == "old\n"


def test_a_loop_of_links_is_an_ordinary_error(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match="symbolic links"):
        write(tmp_path / "loop")


INTERRUPTED = """
import os, pathlib, sys
from perfstore.client._output_file import output_file
from perfstore.commands._signals import cleaning_up_on_signals

if sys.argv[3] == "nfs":
    os.O_TMPFILE = os.O_DIRECTORY  # Fails, as on a file system with no unnamed files.
with cleaning_up_on_signals(), output_file(pathlib.Path(sys.argv[1])) as file:
    file.write(b"half" * 10000)
    os.kill(os.getpid(), int(sys.argv[2]))
    os.sched_yield()
"""


@pytest.mark.parametrize(
    ("number", "disk"), [(signal.SIGKILL, "local"), (signal.SIGTERM, "nfs"), (signal.SIGHUP, "nfs")]
)
def test_an_interrupted_export_leaves_nothing(old, number, disk):
    ended = subprocess.run([sys.executable, "-c", INTERRUPTED, old, str(int(number)), disk])
    assert ended.returncode == -number
    assert [path.read_text() for path in old.parent.iterdir()] == ["old\n"]
