"""Whatever a batch system or the kernel prints gives possible values, or our own error."""

import time
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from perflog.internal.config.load import Config
from systemdata import counters, listing
from systemdata.batch import condor, loadleveler, lsf, pbs, sge, slurm
from systemdata.probe import Context, NoDataError, ProbeError
from systemdata.probes import cpu, cpuinfo, memory, pressure, transfers
from systemdata.programs import Said
from tests.systemdata.test_batch import LSF, PBS_PRO, SGE, TORQUE

LISTINGS = {
    slurm: "CLUSTER: a\nRUNNING|1|None\nPENDING|2_3|ReqNodeNotAvail, UnavailableNodes:wn1\n",
    condor: "1 7 undefined\n2 8 undefined\n5 9 13\n",
    pbs: TORQUE + PBS_PRO,
    sge: SGE,
    lsf: LSF,
    loadleveler: "R!ce1.1.0\nHS!ce1.3.0\n",
}
KERNEL_FILES = {
    "stat": "cpu  900 1 50 7000 30 0 4 9 0 0\ncpu0 900 1 50 7000 30 0 4 9 0 0\nbtime 1798449910\n",
    "meminfo": "MemTotal: 8 kB\nMemFree:1 kB\nMemAvailable:3 kB\nSwapTotal:5 kB\nSwapFree:2 kB\n",
    "cpuinfo": "processor\t: 0\nmodel name\t: EPYC\n",
    "pressure/io": "some avg10=0.00 avg60=0.00 avg300=0.00 total=123456\nfull total=5\n",
    "dtr.state": "0a1b2c3d-0000-0000-0000-000000000000 TRANSFERRING 25 _default\n",
}

PIECES = st.one_of(
    st.binary(max_size=8),
    st.integers(-(2**64), 2**64).map(lambda number: str(number).encode()),
    st.sampled_from([b"\n", b" ", b":", b"nan", b"inf", b"9" * 5000, b" R" * 5000, b" " * 5000]),
)
#: Each edit replaces a few bytes at some place.
EDITS = st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 12), PIECES), max_size=4)


def edited(text, edits):
    content = text.encode()
    for place, length, piece in edits:
        start = place % (len(content) + 1)
        content = content[:start] + piece + content[start + length :]
    return content


def context(config):
    return Context(config, time.monotonic() + 600)


@given(st.sampled_from(list(LISTINGS)), EDITS)
@example(loadleveler, [(0, 10, b" " * 5000)])
def test_a_batch_listing(system, edits):
    output = edited(LISTINGS[system], edits).decode(errors="replace")
    said = Said("command", 0, output, "")
    with mock.patch.object(listing, "said_by", return_value=said), suppress(ProbeError):
        jobs = list(system.list_jobs(context(Config())))
        assert len(jobs) <= output.count("\n") + 1
        assert all(job.state.isidentifier() or job.state.isdigit() for job in jobs)
        assert all(job.reason.isalpha() or not job.reason for job in jobs)


@pytest.fixture(scope="module")
def proc(tmp_path_factory):
    root = tmp_path_factory.mktemp("proc")
    (root / "pressure").mkdir()
    return root


@given(EDITS, EDITS)
def test_the_kernels_files(proc, before, after):
    def write(edits):
        for name, text in KERNEL_FILES.items():
            (proc / name).write_bytes(edited(text, edits))

    config = Config(transfer_state_file=proc / "dtr.state")
    waiting = SimpleNamespace(**{**vars(time), "sleep": lambda seconds: write(after)})
    with (
        mock.patch.object(psutil, "PROCFS_PATH", str(proc)),
        mock.patch.object(counters, "time", waiting),
    ):
        for module in (cpu, cpuinfo, memory, pressure, transfers):
            write(before)
            with suppress(NoDataError, ProbeError):
                for value in module.PROBE.measure(context(config)):
                    assert 0 <= value.value <= (1 if value.unit == "ratio" else 2**60), value
