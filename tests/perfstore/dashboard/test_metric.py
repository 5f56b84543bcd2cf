import re

import pytest

from perfstore.dashboard import metric
from tests.perfstore.dashboard.pages import answer, charts, links, page, part, rows, text
from tests.support.scene import CALM, OLD, SLOW, UPGRADED, YOUNG, publish, publish_slow_command
from tests.support.serving import StoreThread

SCAN = "the scan of one directory of jobs"


@pytest.fixture
def threaded(tmp_path, authority):
    with StoreThread(tmp_path / "store", authority) as store:
        yield store


def test_it_says_which_hosts_changed_and_which_differ(scene):
    found = answer(page(scene, "/metric", name="SCAN-JOBS", host="slow3.example"))
    assert found.startswith(f"It is some hosts: {SCAN} has a finding on 3 of 8 hosts. It had one")
    assert (
        "Could not tell for 1 host. 1 more host is silent. On slow3.example, it has been" in found
    )
    assert re.search(rf"far above the median host's on slow40.example \(\d+ times\), {OLD}", found)
    assert "as high on ARC" not in found
    one = answer(page(scene, "/metric", name="SCAN-JOBS", where=f"host ~ *3* or host = {CALM}"))
    assert one.startswith(f"It is one host: {SCAN} has a finding on 1 of 2 hosts.")
    calm = answer(page(scene, "/metric", name="lrmscalltiming"))
    assert calm.startswith("The batch command slowed on no host, of the 7 judged.")


def test_each_host_stands_once_beside_the_others(scene):
    html = page(scene, "/metric", name="SCAN-JOBS")
    assert sum(row.startswith(UPGRADED) for row in rows(html, "hosts")) == 1
    drawn = {line["name"] for line in charts(html)["p50 by host"]["lines"]}
    assert drawn > {*SLOW, "all hosts"} and len(drawn) == 8


def test_hosts_that_differ_say_nothing_of_their_versions(store):
    for number, (version, took) in enumerate([("v6", 3), ("v6", 3), ("v7", 1), ("v7", 1)]):
        publish(store, f"ce{number}.example", (9, "arex", "m", {}, took, "s"), version=version)
    assert not re.search("v[67]", answer(page(store, "/metric", name="m")))


def test_a_findings_link_keeps_its_command(threaded):
    store = threaded
    publish_slow_command(store, "hit.example", 20)
    publish_slow_command(store, "calm.example", 1)
    host_page = page(store, "/host", name="hit.example", since="2h")
    path, params = links(host_page)["Batch command squeue"]
    html = page(store, path, **params)
    assert answer(html).startswith("It is one host: the batch command squeue has a finding on 1 of")
    assert re.search(r"^hit.example .* 2\d(\.\d)? s ", rows(html, "hosts")[0])
    assert "command" not in links(html)["Show all of lrmscalltiming"][1]
    assert "slowed on no host" in answer(page(store, path, **params | {"command": "a"}))
    assert "has the command c in" in answer(page(store, path, **params | {"command": "c"}))


def test_a_filter_on_the_version_keeps_the_records_that_name_none(scene):
    (row,) = (
        row
        for row in rows(page(scene, "/metric", name="SCAN-JOBS", since="6h"), "hosts")
        if OLD in row
    )
    html = page(scene, "/metric", name="SCAN-JOBS", since="6h", where='version = "ARC 6.17.0"')
    assert [each.partition("×")[0] for each in rows(html, "hosts")] == [row.partition("×")[0]]


def test_a_metric_of_two_systems_names_them_and_lists_a_host_once(scene):
    html = page(scene, "/metric", name="lrmscalltiming")
    assert "lrmscalltiming in backends" in text(html)
    assert sum(row.startswith(CALM) for row in rows(html, "hosts")) == 1
    path, params = links(html)["in infosys"]
    (row,) = rows(page(scene, path, **params), "hosts")
    assert row.startswith(CALM) and " 2 s " in row


def test_it_is_split_by_the_parameter_that_varies_or_by_the_one_asked_for(scene):
    html = page(scene, "/metric", name="lrmscalltiming", where=f"host = {OLD}")
    assert [row.split()[0] for row in rows(html, "split")] == ["sacct", "squeue"]
    assert [line["name"] for line in charts(html)["p50 by command"]["lines"]] == ["sacct", "squeue"]
    html = page(scene, "/metric", name="jobturnaround", by="localid")
    assert len(rows(html, "split")) == 30 and "More values have smaller totals" in html
    html = page(scene, "/metric", name="lrmscalltiming", by="comand")
    assert "has a parameter called comand. Did you mean command" in text(part(html, "split"))


def test_an_empty_page_blames_the_name_or_the_period_as_is_true(scene):
    found = answer(page(scene, "/metric", name="scan-jobs"))
    assert "no metric called scan-jobs" in found and "Did you mean SCAN-JOBS" in found
    html = page(scene, "/metric", name="jobprogress", since="1h")
    assert answer(html).startswith("There is no record of this metric in this period.")


def test_what_was_not_judged_is_not_said_to_be_well(scene):
    found = answer(page(scene, "/metric", name="jobturnaround"))
    assert found.startswith("Could not tell whether a job's turnaround slowed")
    assert "run and batch are not judged" in answer(page(scene, "/metric", name="jobstage"))
    # Its host is well, but has this timing only once.
    found = answer(page(scene, "/metric", name="SUBMIT-INLRMS"))
    assert found.startswith(
        "Could not tell whether A-REX's work to move a job from SUBMIT to INLRMS slowed. "
        f"For {OLD}, it has too few"
    )


def test_it_says_whether_the_readers_own_host_is_among_the_slowed(scene):
    assert f"It has none on {CALM}." in answer(page(scene, "/metric", name="SCAN-JOBS", host=CALM))
    found = answer(page(scene, "/metric", name="SCAN-JOBS", host=YOUNG))
    assert f"Could not tell for {YOUNG}, because it has too" in found


def test_a_host_on_which_it_stopped_before_the_period_still_counts(store):
    for host, last in (("on.example", 1), ("off.example", 600)):
        publish(
            *(store, host),
            *((ago, "arex", "m", {}, 1, "s") for ago in range(last, 4000, 5)),
            *((ago, "arex", "other", {}, 1, "s") for ago in range(1, 4000, 5)),
        )
    found = answer(page(store, "/metric", name="m", since="2h"))
    assert found.startswith("It is one host") and "On off.example, it has had no records" in found


def test_of_many_hosts_only_some_are_judged_anew_or_read_until_all_are_asked_for(
    threaded, monkeypatch
):
    store = threaded
    monkeypatch.setattr(metric, "_MAX_JUDGED_AT_ONCE", 2)
    for number in range(4):
        facts = ((ago, "arex", "m", {"kind": "a"}, 1 + number, "s") for ago in range(1, 2400, 20))
        publish(store, f"ce{number}.example", *facts)
    html = page(store, "/metric", name="m", where="kind = a", host="ce0.example")
    assert answer(html).startswith("m slowed on no host, of the 3 judged. Could not tell for 1")
    assert [row.split()[0] for row in rows(html, "hosts") if "not tell" in row] == ["ce1.example"]
    path, params = links(html)["Judge the other 1 too"]
    assert answer(page(store, path, **params)).startswith("m slowed on no host, of the 4 judged. O")

    monkeypatch.setattr(metric, "_MAX_READ_AT_ONCE", 1)
    html = page(store, "/metric", name="m", host="ce2.example")
    assert answer(html).startswith("m slowed on no host, of the 4 judged.")
    assert [row.split()[0] for row in rows(html, "hosts")] == ["ce2.example"]
    path, params = links(html)["Read the other 3 too"]
    assert len(rows(page(store, path, **params), "hosts")) == 4
