"""The memory budget: its default, and the machines on which the store refuses to start."""

import resource

import pytest

from perflog.internal.errors import UsageError
from perfstore.server.memory import budget_within
from tests.support.commands import run
from tests.support.store import StoreProcess

M, G = 2**20, 2**30


@pytest.mark.parametrize(
    ("asked", "machine", "cgroup", "address_space", "budget"),
    [
        (None, 24 * G, None, None, 6 * G),
        (None, 512 * G, None, None, 16 * G),
        (None, 2 * G, None, None, G),
        (None, G, None, None, 768 * M),
        (None, 24 * G, 2 * G, None, 1536 * M),
        (None, 24 * G, 512 * M, None, 512 * M),
        (None, 24 * G, 2**63 - 4096, None, 6 * G),  # How cgroup version 1 says "no limit".
        (None, 24 * G, None, 4 * G, 768 * M),
        (20 * G, 24 * G, None, None, 20 * G),
        (20 * G, 24 * G, 2 * G, None, 2 * G),
    ],
)
def test_the_budget_suits_the_machine(asked, machine, cgroup, address_space, budget, caplog):
    assert budget_within(asked, machine, cgroup, address_space) == budget
    assert ("lowered" in caplog.text) == (asked not in (None, budget))


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ((500 * M, 24 * G, None, None), "--memory must be at least 512M"),
        ((None, 24 * G, 256 * M, None), "cgroup's memory limit .* is 256 MiB"),
        ((G, 256 * M, None, None), "machine's memory is 256 MiB"),
    ],
)
def test_too_little_memory_is_refused(limits, cause):
    with pytest.raises(UsageError, match=cause):
        budget_within(*limits)


def test_a_store_whose_threads_could_not_start_refuses_to(tmp_path, authority):
    store = StoreProcess(tmp_path, authority)
    with pytest.raises(AssertionError, match=r"address space .* is 1 GiB, .* at least 3\.5 GiB"):
        store.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (G, G)))
    assert (store.process.returncode, store.data.exists()) == (2, False)


@pytest.mark.parametrize("records", [[], ["--keep-days", 31]])
def test_rollups_cannot_be_kept_for_less_than_their_records(records):
    files = [
        word for name in ("data", "cert", "key", "ca-dir", "readers") for word in (f"--{name}", "x")
    ]
    options = "--listen", "127.0.0.1:0", "--keep-rollup-days", 30, *records, *files
    assert "needs a lower --keep-days" in run("perfstore", "serve", *options, status=2).stderr
