"""Readers cannot starve the store: hanging up, the queue of heavy queries, and SIGTERM."""

import contextlib
import threading
from types import SimpleNamespace

import pytest

from perfstore import cancelling
from perfstore.demo.authority import Authority
from perfstore.index import ShortOfMemoryError
from perfstore.query.reader import Reader
from tests.support import store as processes
from tests.support.commands import STORE_PYTHON, wait_for
from tests.support.serving import StoreThread, answer, connect, is_closed, line, send_head

HEAVY = "/v1/summary?by=host"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    directory, limits = tmp_path_factory.mktemp("lanes"), {"light_time": 0.3, "queued_queries": 2}
    with StoreThread(directory / "store", Authority(directory / "ca"), limits) as running:
        running.site = running.authority.host("ce1.example.org")
        running.put(running.site, "f", line())
        yield running


@pytest.fixture
def work(monkeypatch):
    """Make every query of the records last until it is cancelled, or `work.finish` is set."""
    work = SimpleNamespace(running=[], cancelled=[], finish=threading.Event())

    def slowed(real):
        def query(*given, **named):
            work.running.append(None)
            try:
                while not work.finish.wait(0.01):
                    cancelling.check()
            except cancelling.CancelledError:
                work.cancelled.append(None)
                raise
            finally:
                work.running.pop()
            yield from real(*given, **named)

        return query

    for name in ("records", "summary"):
        monkeypatch.setattr(Reader, name, slowed(getattr(Reader, name)))
    yield work
    work.finish.set()


@pytest.fixture
def ask(store):
    with contextlib.ExitStack() as stack:

        def ask(path, credential=store.reader):
            connection = stack.enter_context(connect(store, credential))
            send_head(connection, "GET", path)
            return connection

        yield ask


@pytest.mark.parametrize("path", ["/v1/records", "/v1/export", HEAVY, "/job?id=1"])
def test_a_query_stops_when_its_client_hangs_up(ask, work, path):
    connection = ask(path)
    wait_for(lambda: work.running)
    connection.close()
    wait_for(lambda: work.cancelled and not work.running)


def test_heavy_queries_wait_in_a_bounded_queue_that_others_pass(store, ask, work):
    heavy = [ask(HEAVY) for _ in range(4)]
    wait_for(lambda: (len(work.running), len(work.cancelled)) == (2, 2), "two to be queued")
    status, refusal = answer(ask(HEAVY))
    assert (status, "heavy queries" in refusal["error"]) == (503, True)
    assert answer(ask("/v1/hosts", store.site))[0] == 200
    assert store.put(store.site, "f", line()).status_code == 200
    wait_for(lambda: answer(ask("/v1/hosts"))[0] == 200, "a light query")

    heavy.pop().close()
    work.finish.set()
    assert [answer(connection)[1]["count"] for connection in heavy] == [1, 1, 1]


def test_a_query_that_is_short_of_memory_is_run_again_alone(store, ask, work, monkeypatch):
    tries = []

    def rejected(*_):
        tries.append(len(work.running))
        if work.running:
            raise ShortOfMemoryError("short of memory")
        return [{"host": "ce1.example.org"}]

    monkeypatch.setattr(Reader, "rejected", rejected)
    heavy = [ask(HEAVY) for _ in range(3)]
    wait_for(lambda: (len(work.running), len(work.cancelled)) == (2, 1), "one to be queued")
    hungry = ask("/v1/rejected")
    wait_for(lambda: tries)
    work.finish.set()
    assert [answer(connection)[0] for connection in (*heavy, hungry)] == [200] * 4
    assert tries == [2, 0]


STUCK = """
import sys, time
from perfstore.__main__ import main
from perfstore.server import ports
from perfstore.query.reader import Reader

Reader.rejected = lambda *_, **__: print("stuck", flush=True) or time.sleep(3600)
ports._MAX_STOP_SECONDS = ports._MAX_STOP_SECONDS / 5
main()
"""


def test_sigterm_ends_a_store_whose_query_cannot_be_cancelled(tmp_path, authority, monkeypatch):
    monkeypatch.setattr(processes, "argv", lambda _, *w: [STORE_PYTHON, "-c", STUCK, *map(str, w)])
    with (
        processes.StoreProcess(tmp_path / "store", authority) as store,
        connect(store, store.reader) as connection,
    ):
        send_head(connection, "GET", "/v1/rejected")
        wait_for(lambda: "stuck" in store.log)
        assert store.stop() == 0
        assert is_closed(connection)
    assert "without waiting" in store.log
