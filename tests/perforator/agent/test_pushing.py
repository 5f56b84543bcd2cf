"""When the agent samples, and what shares a request."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, TryLaterError
from perforator.agent import pushing
from perforator.agent.demand import Demand, parse_demand
from perforator.agent.readings import Instruments
from systemdata.probe import Probe, Value
from tests.support.commands import wait_for


class Node(pushing.Pushing):
    """Stepped by the test, on its wall clock, and keeping its requests."""

    def __init__(self):
        self.now, self.calls, self.sent, self.is_cut_off = 1000.3, Counter(), [], False
        probes = [self.probe("a", "b"), self.probe("c")]
        super().__init__(Config(), probes, lambda: self.now)

    def probe(self, *metrics):
        def measure(context):
            self.calls[metrics] += 1
            return [Value(metric, 1, "count", {}) for metric in metrics]

        return Probe(metrics[0], metrics, measure)

    def session(self):
        def post(url, json, timeout):
            if self.is_cut_off:
                raise TryLaterError("cut off")
            self.sent.append("".join(sorted(json)))
            return SimpleNamespace(status_code=204)

        return SimpleNamespace(post=post)

    def requests_at(self, now):
        self.now, self.sent = now, []
        wait_for(lambda: (self.step(), not self._underway)[1])
        return self.sent


@pytest.fixture
def node(monkeypatch):
    monkeypatch.setattr(pushing, "_GATHER", 60)  # However slowly the machine runs the probes.
    return Node()


def test_all_that_is_due_at_a_wall_clock_multiple_goes_in_one_request(node):
    node.obey(Demand(subscriptions={"a": 200, "b": 200, "c": 300}))
    times = (1000.3, 1199.9, 1200, 1201, 1400, 1500)
    assert [node.requests_at(now) for now in times] == [[], [], ["abc"], [], ["ab"], ["c"]]
    assert node.calls == {("a", "b"): 2, ("c",): 2}
    node.now = 1590
    assert node.step() == pytest.approx(10, abs=0.01)
    node.obey(Demand())
    assert node.requests_at(1800) == [] and node.step() is None


def test_a_clock_that_is_set_back_does_not_stop_the_pushes(node):
    node.obey(Demand(subscriptions={"c": 100}))
    assert [node.requests_at(now) for now in (5000, 1000, 1100)] == [[], ["c"], ["c"]]


def test_a_pull_is_answered_once_however_often_the_demand_repeats_it(node):
    for number, expected in ((1, ["c"]), (1, []), (2, ["c"])):
        node.obey(Demand(pulls={"c": number}))
        assert node.requests_at(1000) == expected


def test_a_pull_whose_answer_was_lost_is_answered_again(node):
    node.obey(Demand(pulls={"c": 1}))
    node.is_cut_off = True
    with pytest.raises(TryLaterError):
        node.requests_at(1000)
    node.recover()
    node.is_cut_off = False
    assert node.requests_at(1000) == ["c"]


def test_a_probe_of_past_events_is_never_run_live():
    probe = Probe("jobstages", ("jobstage",), pytest.fail, journaled=True)
    assert Instruments(Config(), [probe], print).measure(["jobstage"]) == {"jobstage": []}


DEMAND = {"version": 1, "subscriptions": {}, "pulls": {}, "filters": [], "names": ["ce1"]}


@pytest.mark.parametrize("refresh", [0, -1, 1e-9, float("nan")])
def test_no_store_can_make_a_node_sample_more_than_ten_times_a_second(refresh):
    demand = parse_demand(json.dumps({**DEMAND, "subscriptions": {"a": refresh}}).encode())
    assert demand.subscriptions == {"a": 0.1}


@pytest.mark.parametrize(
    "fields",
    [[], {}, {**DEMAND, "names": []}, {**DEMAND, "pulls": ["a"]}, {**DEMAND, "filters": 1}],
)
def test_a_reply_that_is_no_demand_is_an_error(fields):
    with pytest.raises(PerflogError, match="not a demand"):
        parse_demand(json.dumps(fields).encode())
