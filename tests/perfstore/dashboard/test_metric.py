import re

from tests.perfstore.dashboard.pages import answer, charts, links, page, part, rows, text
from tests.support.scene import CALM, OLD, SLOW, UPGRADED, YOUNG, publish


def test_it_says_which_hosts_changed_and_which_differ(scene):
    found = answer(page(scene, "/metric", name="SCAN-JOBS", host="slow3.example"))
    assert found.startswith("It is most hosts: SCAN-JOBS has a finding on 4 of 7 hosts.")
    assert "Could not tell for 2 more. On slow3.example, SCAN-JOBS has been" in found
    assert re.search(rf"far above the median host's on slow40.example \(\d+ times\), {OLD}", found)
    assert "as high on ARC" not in found
    one = answer(page(scene, "/metric", name="SCAN-JOBS", where=f"host ~ *3* or host = {CALM}"))
    assert one.startswith("It is one host: SCAN-JOBS has a finding on 1 of 2 hosts.")
    calm = answer(page(scene, "/metric", name="lrmscalltiming"))
    assert calm.startswith("lrmscalltiming slowed on no host, of the 7 judged.")


def test_versions_and_hosts_stand_side_by_side(scene):
    html = page(scene, "/metric", name="SCAN-JOBS")
    versions = {row.split()[1]: row.split()[2] for row in rows(html, "versions")}
    assert versions == {"6.17.0": "1", "6.21.0": "8", "7.0.0": "1"}
    assert sum(row.startswith(UPGRADED) for row in rows(html, "hosts")) == 2
    drawn = {line["name"] for line in charts(html)["p50 by host"]["lines"]}
    assert drawn > {*SLOW, "all hosts"} and len(drawn) == 8


def test_a_version_is_said_to_differ_once_two_hosts_show_it(store):
    for number, (version, took) in enumerate([("6", 3), ("6", 3), ("7", 1), ("7", 1)]):
        publish(store, f"ce{number}.example", (9, "arex", "m", {}, took, "s"), version=version)
    found = answer(page(store, "/metric", name="m"))
    assert "It is 3 times as high on 6 (2 hosts) as on 7 (2 hosts)." in found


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
    assert found.startswith("Could not tell whether jobturnaround slowed")
    assert "run and batch are not judged" in answer(page(scene, "/metric", name="jobstage"))
    # Its host is well, but has this timing only once.
    found = answer(page(scene, "/metric", name="SUBMIT-INLRMS"))
    assert found.startswith(
        f"Could not tell whether SUBMIT-INLRMS slowed. For {OLD}, it has too few"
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
    assert found.startswith("It is one host") and "On off.example, m has had no records" in found


def test_in_a_past_period_only_the_highest_hosts_are_judged_until_all_are_asked_for(store):
    for number in range(14):
        facts = ((ago, "arex", "m", {}, 1 + number, "s") for ago in range(1, 2400, 20))
        publish(store, f"ce{number}.example", *facts)
    assert answer(page(store, "/metric", name="m")).startswith("m slowed on no host, of the 14")
    html = page(store, "/metric", name="m", since="6h", until="2h", host="ce0.example")
    assert answer(html).startswith("m slowed on no host, of the 13 judged. Could not tell for 1")
    assert [row.split()[0] for row in rows(html, "hosts") if "not tell" in row] == ["ce1.example"]
    path, params = links(html)["Judge the other 1 too"]
    assert answer(page(store, path, **params)).startswith(
        "m slowed on no host, of the 14 judged. O"
    )
