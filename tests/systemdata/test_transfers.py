import os
import shutil

import pytest

from systemdata.probes import transfers
from tests.support.commands import SAMPLES
from tests.systemdata.sampling import configure, measure, values

LINE = "bb14574b-f84a-4677-9429-c1e7f720901c TRANSFERRING 25 /DC=org/CN=A User-download file:/a"


@pytest.fixture
def config(tmp_path):
    return configure(tmp_path, f"[arex]\ncontroldir = {tmp_path}")


def counts(config):
    return values(measure(config, transfers.PROBE), "arcdtrs", "state")


def test_a_real_state_file(config):
    shutil.copyfile(SAMPLES / "arc6-slurm/dtr.state", config.transfer_state_file)
    expected = {"PROCESSING_CACHE": 1, "TRANSFERRING": 2, "TRANSFER": 11, "CACHE_WAIT": 6}
    assert counts(config) == expected


def test_an_idle_arex_has_none(config):
    config.transfer_state_file.touch()
    assert counts(config) == {"TRANSFER": 0, "TRANSFERRING": 0}


def test_spaces_in_a_share_and_a_newline_in_a_file_name(config):
    config.transfer_state_file.write_bytes(
        f"{LINE}\nrest of \xe5 name \n{LINE} \n".encode("latin-1")
    )
    assert counts(config) == {"TRANSFER": 0, "TRANSFERRING": 2}


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (lambda path: None, "nodata"),
        (lambda path: (path.write_text(LINE), os.utime(path, (0, 0))), "nodata"),
        (lambda path: path.write_text("something else\n"), "failed"),
        (os.mkfifo, "failed"),
    ],
    ids=["missing", "left by a stopped A-REX", "another format", "FIFO"],
)
def test_a_file_that_cannot_tell_gives_no_count(config, make, status):
    make(config.transfer_state_file)
    outcome = measure(config, transfers.PROBE)
    assert (outcome.status, outcome.values) == (status, ())
