import os
import tracemalloc
from collections import Counter
from dataclasses import replace

import pytest

from systemdata import controldir
from systemdata.probes import arcjobs, controldirfiles
from tests.support.commands import SAMPLES
from tests.systemdata.sampling import configure, make_controldir, measure, values

JOBS = [
    ("accepting", "ACCEPTED"),
    ("processing", "INLRMS\n"),
    ("processing", "PENDING:INLRMS"),
    ("restarting", "PREPARING"),
    ("finished", "FINISHED"),
    ("finished", "DELETED\n"),
]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "control"


@pytest.fixture
def config(tmp_path, root):
    return configure(tmp_path, f"[arex]\ncontroldir = {root}")


def jobs(config):
    return +Counter(values(measure(config, arcjobs.PROBE), "arcjobs", "state"))


def files(config):
    return values(measure(config, controldirfiles.PROBE), "controldirfiles")[()]


@pytest.mark.parametrize("layout", [6, 7])
def test_both_layouts_give_the_same_counts(root, config, layout):
    make_controldir(root, JOBS, layout)
    assert jobs(config) == {"ACCEPTED": 1, "INLRMS": 2, "PREPARING": 1, "FINISHED": 1, "DELETED": 1}
    assert files(config) == 3 * len(JOBS)


def test_the_listing_of_a_real_control_directory(root, config):
    sample = SAMPLES / "arc6-slurm"
    rows = [line.split() for line in (sample / "controldir-busy.txt").read_text().splitlines()]
    for mode, _, _, name in rows:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        {"d": os.mkdir, "p": os.mkfifo, "-": os.mknod}[mode[0]](root / name)
    for line in (sample / "status-busy.txt").read_text().splitlines():
        name, state = line.split(":", 1)
        (root / name).write_text(state)
    assert jobs(config) == {"PREPARING": 8, "SUBMIT": 2, "INLRMS": 9, "FINISHED": 1}
    assert files(config) == sum(mode[0] != "d" for mode, *_ in rows)


def test_an_idle_arex_has_zero_in_every_state(root, config):
    make_controldir(root)
    counts = values(measure(config, arcjobs.PROBE), "arcjobs", "state")
    assert counts == dict.fromkeys(controldir.STATES, 0)


def test_fifos_and_links_are_counted_but_never_opened_or_followed(root, config, tmp_path):
    make_controldir(root)
    (tmp_path / "outside").write_text("INLRMS")
    os.mkfifo(root / "gm.fifo")
    os.mkfifo(root / "processing/job.a.status")
    (root / "processing/job.b.status").symlink_to(tmp_path / "outside")
    (root / "loop").symlink_to(root)
    assert (jobs(config), files(config)) == ({}, 4)


def test_what_a_user_put_in_a_status_file_does_not_become_a_state(root, config):
    make_controldir(
        root, [("processing", "<script>"), ("processing", ""), ("finished", "\xff" * 99)]
    )
    assert jobs(config) == {"UNDEFINED": 3}


@pytest.mark.parametrize(
    ("source", "target"),
    [("accepting", "processing"), ("processing", "finished"), ("finished", "restarting")],
)
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_job_that_moves_during_the_scan_counts_once(
    root, config, monkeypatch, source, target, moment
):
    make_controldir(root, [(source, "INLRMS")] * 5)
    open_file = os.open

    def move_all():
        for file in list((root / source).iterdir()):
            file.rename(root / target / file.name)

    def open_while_moving(*arguments):
        if moment == "before":
            move_all()
        descriptor = open_file(*arguments)
        move_all()
        return descriptor

    monkeypatch.setattr(os, "open", open_while_moving)
    assert jobs(config) == {"INLRMS": 5}


def test_a_job_directory_that_goes_during_the_count_is_no_failure(root, config, monkeypatch):
    (root / "jobs").mkdir(parents=True)
    (root / "version2").touch()
    scandir = os.scandir

    def scan_after_removal(path):
        if path.endswith(b"/jobs"):
            os.rmdir(path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_after_removal)
    assert files(config) == 1


@pytest.mark.parametrize("probe", [arcjobs.PROBE, controldirfiles.PROBE])
def test_without_a_readable_directory_there_is_no_count(root, config, tmp_path, probe):
    def result(config):
        outcome = measure(config, probe)
        return outcome.status, outcome.values

    assert result(replace(config, controldir=None)) == ("nodata", ())
    assert result(config) == ("nodata", ())
    root.touch()
    assert result(config) == ("failed", ())


def test_a_directory_where_arex_never_ran_has_no_job_counts(root, config):
    root.mkdir()
    assert measure(config, arcjobs.PROBE).status == "nodata"


def test_counting_holds_no_list_of_names(root, config):
    root.mkdir()
    for number in range(25_000):
        os.mknod(root / f"job.{number}.local")
    tracemalloc.start()
    try:
        assert files(config) == 25_000
        assert tracemalloc.get_traced_memory()[1] < 300_000
    finally:
        tracemalloc.stop()
