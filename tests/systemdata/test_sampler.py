import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from perflog.internal.config.load import Config
from perflog.internal.records.metrics import SAMPLED
from systemdata import batch, probes
from systemdata.probe import NoDataError, Probe, ProbeError, Value
from systemdata.probes import all_probes
from systemdata.sampler import Sampler
from tests.support.commands import wait_for
from tests.systemdata.sampling import configure, measure, values

ONE = Value("one", 1, "count", {})
GOOD = Probe("good", ("one",), lambda context: [ONE])


@pytest.mark.parametrize(
    ("error", "status", "reason"),
    [
        (NoDataError("none here"), "nodata", "none here"),
        (ProbeError("it broke"), "failed", "it broke"),
        (PermissionError(13, "Permission denied", "/x"), "failed", "/x: Permission denied"),
        (KeyError("bug"), "failed", "KeyError: 'bug'"),
        (ProbeError("x" * 9999), "failed", "x" * 200),
    ],
)
def test_a_probe_that_raises_says_why_and_costs_nothing_else(error, status, reason):
    def measure(context):
        yield ONE
        raise error

    bad, good = Sampler(Config(), [Probe("bad", ("one",), measure), GOOD]).sample()
    assert bad.values == (ONE,)
    assert bad.timing.params == {"probe": "bad", "status": status, "reason": reason}
    assert (good.values, good.timing.params) == ((ONE,), {"probe": "good", "status": "ok"})


def test_a_stuck_probe_times_out_and_is_not_started_again_until_it_returns():
    release, calls = threading.Event(), []

    def measure(context):
        calls.append(1)
        release.wait()
        yield ONE

    sampler = Sampler(Config(), [Probe("stuck", ("one",), measure, timeout=0.3), GOOD])
    first, second = sampler.sample(), sampler.sample()
    assert [outcome.status for outcome in first + second] == ["timeout", "ok"] * 2
    assert (first[0].values, len(calls)) == ((), 1)
    release.set()
    wait_for(lambda: sampler.sample()[0].status == "ok")


def test_a_new_probe_and_a_new_batch_system_are_one_file_each(tmp_path, monkeypatch):
    sources = {
        probes: "from systemdata.probe import *\n"
        "PROBE = Probe('added', ('one',), lambda context: [Value('one', 1, 'count', {})])",
        batch: "LRMS = ('flux',)\nfrom systemdata.listing import BatchJob\n"
        "def list_jobs(context): return [BatchJob('1', 'RUNNING')] * 7",
    }
    for package, source in sources.items():
        (tmp_path / package.__name__).mkdir()
        (tmp_path / package.__name__ / "added.py").write_text(source)
        monkeypatch.setattr(
            package, "__path__", [*package.__path__, f"{tmp_path}/{package.__name__}"]
        )
    config = configure(tmp_path, "[lrms]\nlrms = Flux")
    found = {probe.name: probe for probe in probes.all_probes(config)}
    assert measure(config, found["added"]).values == (ONE,)
    assert values(measure(config, found["batchjobs"]), "batchjobs", "state")["RUNNING"] == 7


def test_a_probe_remembers_only_its_good_runs():
    def measure(context):
        context.state["runs"] = context.state.get("runs", 0) + 1
        yield Value("runs", context.state["runs"], "count", {})
        if failing:
            raise ProbeError("no")

    sampler, seen = Sampler(Config(), [Probe("p", ("runs",), measure)]), []
    for failing in (False, True, False, False):  # noqa: B007
        seen.append(sampler.sample()[0].values[0].value)
    assert seen == [1, 2, 2, 3]


def test_threads_that_sample_at_once_take_turns_at_a_probe():
    def measure(context):
        runs = context.state.get("runs", 0)
        time.sleep(0.005)
        context.state["runs"] = runs + 1
        yield Value("runs", runs, "count", {})

    sampler = Sampler(Config(), [Probe("p", ("runs",), measure, timeout=60)])
    with ThreadPoolExecutor(8) as pool:
        seen = pool.map(lambda _: sampler.sample()[0].values[0].value, range(24))
    assert sorted(seen) == list(range(24))


def test_the_probes_cover_the_catalogue():
    assert {metric for probe in all_probes(Config()) for metric in probe.metrics} == SAMPLED
