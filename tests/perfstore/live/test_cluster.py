"""The state machine, the cache and the pulls, on an injected clock."""

from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfstore.live.cluster import FORGET_AFTER, Cluster
from perfstore.live.node import POLL_GAP
from perfstore.live.push import Instance, Reading
from perfstore.live.settings import LiveSettings

TENTH = Fraction(1, 10)


class FakeNode:
    """Keeps a poll open, and obeys the demand when it is given a turn. X is `slope` times t."""

    def __init__(self, world, name, slope):
        self.world, self.name, self.slope = world, name, slope
        self.probe_calls = Counter()
        self.hung = False
        self.connect("first")

    def connect(self, connection):
        self.connection, self.open, self.demand = connection, True, {"version": 0}
        self.poll()
        self.listen()

    def wake(self):
        self.woken = True

    def is_open(self):
        return self.open

    def poll(self):
        seen = self.demand["version"]
        self.world.cluster.begin_poll(self.name, self.connection, seen, self)

    def listen(self):
        cluster = self.world.cluster
        if self.open and self.__dict__.pop("woken", False):
            self.demand = cluster.demand(cluster.nodes[self.name])
            cluster.end_poll(cluster.nodes[self.name], self)
            if not self.hung:
                self.poll()
                self.push(self.demand["pulls"])

    def push(self, metrics):
        if metrics:
            self.probe_calls.update(list(metrics))
            value = Instance({}, float(self.slope * self.world.now))
            readings = dict.fromkeys(metrics, Reading("ok", "count", (value,)))
            self.world.cluster.push(self.name, readings)


class World:
    def __init__(self, refresh, **factors):
        self.now = Fraction(0)
        self.cluster = Cluster(LiveSettings(refresh, **factors), lambda: self.now)
        self.nodes = [FakeNode(self, "a", 10), FakeNode(self, "b", 100)]

    def go_to(self, time):
        while self.now < Fraction(str(time)):
            self.now += TENTH
            self.cluster.advance()
            self.cluster.expire()
            for node in self.nodes:
                node.listen()
                if node.open and not node.hung:
                    subscriptions = node.demand["subscriptions"]
                    node.push([name for name, r in subscriptions.items() if self.now % r == 0])

    def fetch(self, metric="x"):
        fetch = self.cluster.begin_fetch([metric], lambda: None)
        for node in self.nodes:
            node.listen()
        self.cluster.end_fetch(fetch, gave_up=True)
        return self.cluster.answer(fetch, metric)

    def statuses(self, metric="x"):
        return [node["status"] for node in self.fetch(metric)["nodes"].values()]

    def state(self, metric="x"):
        return self.cluster.metrics[metric].state

    def cached(self):
        nodes = self.cluster.nodes.values()
        return sum(node.cache["x"].reading.instances[0].value for node in nodes)


@pytest.mark.parametrize(
    ("refresh", "at_one", "idle_at", "pushes"),
    [(Fraction(1, 2), 110, "2.8", 5), (Fraction(2), 11, "7.3", 3)],
)
def test_reference_trace(refresh, at_one, idle_at, pushes):
    world = World({"x": refresh})
    world.go_to(0.1)
    assert (world.fetch()["sum"], world.state()) == (11, "seen")
    world.go_to(0.3)
    assert (world.fetch()["sum"], world.state()) == (11, "subscribed")
    world.go_to(1.0)
    assert world.cached() == at_one
    world.go_to(1.1)
    assert world.fetch()["sum"] == at_one
    world.go_to(1.3)
    assert world.fetch()["sum"] == at_one
    world.go_to(2.0)
    assert world.cached() == 220
    world.go_to(Fraction(idle_at) - TENTH)
    assert world.state() == "subscribed"
    world.go_to(idle_at)
    assert world.state() == "idle"

    world.go_to(60)
    assert world.cluster.counts["pulls"] == 2
    assert [node.probe_calls["x"] for node in world.nodes] == [1 + pushes] * 2
    assert world.cached() > 220, "the cache stays"


def test_nothing_is_asked_of_an_idle_cluster():
    world = World({"x": 2})
    world.go_to(100)
    assert not any(node.probe_calls for node in world.nodes)


def test_seen_lapses_after_two_intervals():
    world = World({"x": 2})
    world.fetch()
    world.go_to(3.9)
    assert world.state() == "seen"
    world.go_to(4)
    assert world.state() == "idle"
    assert (world.fetch()["sum"], world.state()) == (440, "seen")


def test_the_factors_are_settings():
    world = World({"x": 1}, subscribe_within=5, idle_after=10)
    world.fetch()
    world.go_to(4.9)
    world.fetch()
    world.go_to(14.8)
    assert world.state() == "subscribed"
    world.go_to(14.9)
    assert world.state() == "idle"


@pytest.mark.parametrize(("refresh", "lifetime"), [(1, 1.5), (10, 11)])
def test_a_subscribed_value_outlives_its_interval_by_a_margin(refresh, lifetime):
    world = World({"x": refresh})
    world.fetch()
    world.fetch()
    world.nodes[1].hung = True
    world.go_to(lifetime)
    assert world.statuses() == ["ok", "ok"]
    world.go_to(world.now + TENTH)
    answer = world.fetch()
    assert answer["nodes"]["b"] == {
        "status": "pending",
        "age": Fraction(str(lifetime)) + TENTH,
        "error": None,
        "instances": [],
    }
    assert (answer["sum"], answer["partial"]) == (10 * refresh, True)


def test_concurrent_fetches_share_one_pull():
    world = World({"x": 2})
    completed = []
    fetches = [world.cluster.begin_fetch(["x"], lambda n=n: completed.append(n)) for n in range(3)]
    world.nodes[0].listen()
    assert completed == []
    world.nodes[1].listen()
    assert sorted(completed) == [0, 1, 2]
    assert [node.probe_calls["x"] for node in world.nodes] == [1, 1]
    assert not any(world.cluster.answer(fetch, "x")["partial"] for fetch in fetches)


def test_values_do_not_go_stale_while_a_slow_node_is_awaited():
    world = World({"x": 1})
    world.nodes[1].hung = True
    world.go_to(1)
    fetch = world.cluster.begin_fetch(["x"], lambda: None)
    world.nodes[0].listen()
    world.now += 5
    assert world.cluster.answer(fetch, "x")["sum"] == 10


def awaited(world, metric):
    fetch = world.cluster.begin_fetch([metric], lambda: None)
    world.cluster.end_fetch(fetch)
    return {node for node, _ in fetch.awaited}


def test_a_hung_node_is_not_awaited_again_until_it_answers():
    world = World({"x": 1, "y": 1})
    slow = world.nodes[1]
    slow.hung = True
    assert world.statuses() == ["ok", "pending"]
    world.go_to(2)
    assert (awaited(world, "x"), awaited(world, "y")) == ({"a"}, {"a"})
    slow.hung = False
    slow.poll()
    slow.listen()
    world.go_to(20)
    assert awaited(world, "x") == {"a", "b"}


def test_a_slow_probe_does_not_discredit_its_node():
    world = World({"x": 1, "y": 1})
    world.nodes[1].push = lambda metrics: None
    assert world.statuses() == ["ok", "pending"]
    assert (awaited(world, "x"), awaited(world, "y")) == (set(), {"a", "b"})


def test_a_node_that_is_gone_is_down_and_then_forgotten():
    world = World({"x": 1})
    world.fetch()
    world.nodes[1].open = False
    answer = world.fetch()
    assert (answer["nodes"]["b"]["status"], answer["partial"]) == ("down", True)
    world.now += int(FORGET_AFTER)
    world.go_to(world.now + TENTH)
    assert world.statuses() == ["ok"]


def test_a_node_that_does_not_poll_again_is_down():
    world = World({"x": 1})
    world.nodes[1].hung = True
    world.fetch()
    world.go_to(POLL_GAP)
    assert world.statuses() == ["ok", "down"]


def test_a_static_metric_is_pulled_once_for_each_connection():
    world = World({"x": None})
    for time in (1, 2, 3, 50):
        world.go_to(time)
        assert (world.fetch()["sum"], world.state()) == (110, "idle")
    world.nodes[0].connect("second")
    assert world.fetch()["sum"] == 500 + 100
    assert [node.probe_calls["x"] for node in world.nodes] == [2, 1]


def test_a_failure_to_get_a_static_metric_is_not_kept():
    world = World({"x": None})
    world.cluster.push("a", {"x": Reading("error", error="not now")})
    assert world.statuses() == ["error", "ok"]
    world.go_to(3)
    assert world.statuses() == ["ok", "ok"]


def test_a_node_that_lacks_the_metric_does_not_make_the_answer_partial():
    world = World({"x": 1})
    world.cluster.push("a", {"x": Reading("unsupported")})
    assert not world.fetch()["partial"]


@pytest.mark.parametrize(
    ("metric", "units"), [("memfree", ["s", "s", "B"]), ("x", ["s", "B", "B"])]
)
def test_a_value_in_another_unit_is_an_error_of_its_node_alone(metric, units):
    world = World({metric: 1})
    world.nodes.append(FakeNode(world, "c", 0))
    for name, unit in zip("abc", units):
        world.cluster.push(name, {metric: Reading("ok", unit, (Instance({}, 5),))})
    answer = world.fetch(metric)
    assert (answer["unit"], answer["sum"], answer["partial"]) == ("B", 5 * units.count("B"), True)
    odd = {"status": "error", "age": 0, "error": "its unit is s, not B", "instances": []}
    assert answer["nodes"]["a"] == odd


def test_a_reload_resets_only_the_metrics_that_it_changes():
    world = World({"x": 1, "y": 1, "z": 1})
    for metric in "xxyyzz":
        world.fetch(metric)
    world.cluster.reconfigure(LiveSettings({"x": 5, "y": 1}))
    world.nodes[0].listen()
    assert (world.state("x"), world.state("y")) == ("idle", "subscribed")
    assert list(world.cluster.nodes["a"].cache) == ["y"]
    assert world.nodes[0].demand["subscriptions"] == {"y": 1}


def test_nodes_get_the_union_of_the_filters():
    world = World({})
    node = world.nodes[0]

    def filters():
        node.listen()
        return node.demand["filters"]

    with world.cluster.watching("a = 1"):
        with world.cluster.watching("b = 2"), world.cluster.watching("a = 1"):
            assert filters() == ["a = 1", "b = 2"]
        with world.cluster.watching(""):
            assert filters() == [""]
        assert filters() == ["a = 1"]
    assert filters() == []


def test_a_lost_reply_is_sent_again():
    world = World({"x": 1})
    node = world.nodes[0]
    world.cluster.begin_fetch(["x"], lambda: None)
    del node.woken
    world.cluster.end_poll(world.cluster.nodes["a"], node)
    node.poll()
    node.listen()
    assert node.probe_calls["x"] == 1


@given(st.sampled_from([2, 5, 20]), st.lists(st.integers(0, 70), min_size=1, max_size=12))
def test_answers_are_fresh_and_nodes_rest_once_nobody_asks(tenths, pauses):
    refresh = tenths * TENTH
    world = World({"x": refresh})
    for pause in pauses:
        world.go_to(world.now + pause * TENTH)
        answer = world.fetch()
        assert not answer["partial"]
        assert 110 * (world.now - refresh * Fraction(3, 2)) <= answer["sum"] <= 110 * world.now
    world.go_to(world.now + 3 * refresh)
    calls = world.nodes[0].probe_calls.total()
    world.go_to(world.now + 3 * refresh)
    assert world.nodes[0].probe_calls.total() == calls
