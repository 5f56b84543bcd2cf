import re

import pytest

from tests.perfstore.dashboard.pages import answer, links, page, rows
from tests.support.scene import (
    CALM,
    OLD,
    RECOVERED,
    SILENT,
    SLOW,
    UPGRADED,
    YOUNG,
    publish,
    publish_host,
)
from tests.support.serving import line


def test_findings_come_first_and_worst_first_as_sentences(scene):
    html = page(scene, "/")
    assert answer(html).startswith("4 of 9 hosts need attention: 4 critical. 3 hosts are well.")
    silent, *slowed = rows(html, "findings")
    assert silent.startswith(f"critical {SILENT} The host has sent nothing since")
    assert "run perforator status on it" in silent
    assert {row.split()[1] for row in slowed} == set(SLOW)
    for row in slowed:
        assert re.search(r"(19|20|21) times slower since \d+ \w+ .* lead: the CPU's iowait", row)
    (over,) = rows(html, "over")
    assert over.startswith(f"over {RECOVERED}") and "slower for 6 h" in over


def test_every_host_has_a_state(scene):
    found = {row.split()[0]: row.partition(" ")[2] for row in rows(page(scene, "/"), "hosts")}
    expected = {SILENT: "critical ARC 6.21.0 host silent", RECOVERED: "over", YOUNG: "could not"}
    expected |= dict.fromkeys(SLOW, "critical ARC") | dict.fromkeys((CALM, OLD, UPGRADED), "well")
    assert {host: row[: len(expected[host])] for host, row in found.items()} == expected
    assert next(iter(found)) == SILENT


def test_an_all_clear_is_only_for_hosts_that_were_all_judged(scene):
    def for_hosts(*hosts):
        return answer(page(scene, "/", where=" or ".join(f"host = {host}" for host in hosts)))

    assert for_hosts(UPGRADED, OLD) == "Nothing slowed, stopped or began to fail on 2 hosts."
    assert for_hosts(CALM, YOUNG).startswith("Nothing needs attention on the 1 host that could")
    assert for_hosts(YOUNG).startswith("Could not tell for 1 host, because it has too little")


def test_a_stalled_job_links_to_that_job_and_not_to_its_namesake(scene):
    html = page(scene, "/")
    assert [row.split()[:2] for row in rows(html, "stalled")] == [["4711", CALM]]
    path, params = links(html)["4711"]
    assert answer(page(scene, path, **params)).startswith("It has stalled")


def test_a_job_that_has_finished_is_not_stalled(store):
    job = {"jobid": "007", "uid": "5"}
    publish(store, "node.example", (9, "jobmon", "jobstall", job, 9000, "s"))
    assert 'id="stalled"' in page(store, "/")
    publish(store, "node.example", (8, "jobmon", "jobfinished", job, 1, "count"))
    assert 'id="stalled"' not in page(store, "/")


def test_a_period_that_has_not_begun_has_no_stalled_job(scene):
    assert "stalled" not in answer(page(scene, "/", since="tomorrow", until="2999-01-01"))


def test_a_site_is_told_of_its_host_by_name(scene):
    found = answer(page(scene, "/", caller=scene.authority.host("slow8.example")))
    assert found == "slow8.example needs attention: file system slow."


def test_many_silent_hosts_push_out_no_slowdown(store):
    for days in range(2, 24):
        publish(store, f"gone{days}.example", (days * 1440, "arex", "m", {}, 1, "s"))
    publish_host(store, "slow.example", slowed=(5, 0), hours=(36, 0))
    html = page(store, "/")
    shown = [
        row.split()[1] for row in rows(html.partition("<details")[0] + "</section>", "findings")
    ]
    assert shown == [*(f"gone{days}.example" for days in range(2, 21)), "slow.example"]
    assert len(rows(html, "folded")) == 3


def test_a_host_that_only_has_records_under_a_second_name_is_on_the_pages(store):
    machine = "ce1.example.org"
    aliased = store.authority.host("arc.example.org", machine)
    store.put(aliased, "f", line(machine))
    assert [row["host"] for row in store.query("hosts")] == ["arc.example.org"]
    assert machine in [row.split()[0] for row in rows(page(store, "/"), "hosts")]
    assert "1 record" in page(store, "/host", name=machine)


@pytest.mark.parametrize("recovered", [1, 40])
def test_a_job_that_moves_again_is_not_stalled_and_one_that_was_sampled_earlier_is(
    store, recovered
):
    def sample(ago, jobid, seconds):
        return ago, "jobmon", "jobstall", {"jobid": jobid, "uid": "5"}, seconds, "s"

    moved = [sample(ago, f"m{n}", s) for n in range(recovered) for ago, s in ((20, 950), (15, 9))]
    others = sample(20, "early", 990), sample(15, "late", 9), sample(10, "late", 1000)
    publish(store, "node.example", *moved, *others, sample(10, "last", 950), sample(5, "last", 1))
    assert [row.split()[0] for row in rows(page(store, "/"), "stalled")] == ["late", "early"]


def test_the_timings_of_a_long_period_are_those_of_its_end_and_say_so(store):
    publish(store, "ce.example", (200 * 1440, "arex", "old", {}, 1, "s"))
    html = page(store, "/", since="1y")
    assert rows(html, "metrics")[0].startswith("old") and " only</b>" not in html
    publish(store, "ce.example", (1, "arex", "new", {}, 1, "s"))
    html = page(store, "/", since="1y")
    assert [row.split()[0] for row in rows(html, "metrics")] == ["new"] and " only</b>" in html
