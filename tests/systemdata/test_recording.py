import json
import threading
from dataclasses import replace

import pytest

import perflog
from perflog.internal.errors import PerflogError
from systemdata.probe import Probe, Value
from systemdata.recording import take_sample
from tests.systemdata.sampling import configure


def count_runs(context):
    context.state["runs"] = context.state.get("runs", 0) + 1
    yield Value("runs", context.state["runs"], "count", {}, system="other")


COUNTER = Probe("counter", ("runs",), count_runs)


def runs(config):
    return take_sample(config, [COUNTER])[0].values[0].value


def test_a_value_goes_to_its_own_system_and_the_timing_to_sysinfo(tmp_path):
    config = configure(tmp_path, "[common]\nhostname = ce1.example.org")
    take_sample(config, [COUNTER])
    (value,) = perflog.read(config.directory / "other.perflog")
    (timing,) = perflog.read(config.directory / "sysinfo.perflog")
    assert (value.host, value.system, value.metric) == ("ce1.example.org", "other", "runs")
    assert (timing.metric, timing.params) == ("probetiming", {"probe": "counter", "status": "ok"})


def test_switched_off_nothing_is_made(tmp_path):
    config = configure(tmp_path, enable_perflog_reporting="no")
    assert take_sample(config, [COUNTER]) == []
    assert not config.directory.exists()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda saved: json.dumps({**saved, "boot": "an earlier one"}),
        lambda saved: json.dumps({**saved, "format": 2}),
        lambda saved: json.dumps(saved)[:-5],
        lambda saved: "[]",
    ],
    ids=["reboot", "later format", "cut short", "wrong shape"],
)
def test_memory_lasts_between_runs_unless_it_cannot_be_trusted(tmp_path, spoil):
    config = configure(tmp_path)
    assert [runs(config), runs(config)] == [1, 2]
    (file,) = config.directory.glob(".systemdata-*/counter.json")
    file.write_text(spoil(json.loads(file.read_text())))
    assert [runs(config), runs(config)] == [1, 2]


def test_what_could_not_be_written_is_not_remembered(tmp_path):
    config = configure(tmp_path)
    config.directory.mkdir(0o750)
    (config.directory / "other.perflog").symlink_to(tmp_path / "victim")
    with pytest.raises(PerflogError, match=r"other\.perflog: a symbolic link"):
        runs(config)
    (config.directory / "other.perflog").unlink()
    assert runs(config) == 1


def test_a_probe_that_cannot_get_its_turn_times_out_and_the_next_one_runs(tmp_path):
    config = configure(tmp_path)
    busy = Probe("busy", (), lambda context: [], timeout=0.3, records_once=True)
    probes = [busy, replace(COUNTER, records_once=True)]
    take_sample(config, [busy], then=lambda outcome: take_sample(config, probes))
    _, *timings = perflog.read(config.directory / "sysinfo.perflog")
    assert [timing.params for timing in timings] == [
        {"probe": "busy", "status": "timeout", "reason": "its previous run has not ended"},
        {"probe": "counter", "status": "ok"},
    ]


def test_a_link_in_place_of_the_memory_is_refused(tmp_path):
    config = configure(tmp_path)
    runs(config)
    (memory,) = config.directory.glob(".systemdata-*")
    memory.rename(tmp_path / "victim")
    memory.symlink_to(tmp_path / "victim")
    with pytest.raises(PerflogError, match="not a directory of this user's"):
        runs(config)


def test_later_samples_do_not_pile_up_behind_a_stuck_probe(tmp_path):
    release, calls = threading.Event(), []
    stuck = Probe("stuck", (), lambda context: [calls.append(1), release.wait()][:0], timeout=0.5)
    config = configure(tmp_path)
    try:
        samples = [take_sample(config, [stuck, replace(COUNTER, timeout=60)]) for _ in range(3)]
    finally:
        release.set()
    assert [[outcome.status for outcome in sample] for sample in samples] == [["timeout", "ok"]] * 3
    assert len(calls) == 1
