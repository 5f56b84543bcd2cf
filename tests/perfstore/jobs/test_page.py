"""The jobs page, and the host page's list."""

import re
from html import unescape
from urllib.parse import parse_qsl, urlsplit

from perfstore.dashboard import jobs
from tests.perfstore.dashboard.pages import answer, charts, links, page, part, rows, text
from tests.support.busy_site import BAD_STORAGE, BROKEN_NODE, SINCE, SITE

PERIOD = {"since": SINCE, "until": "2026-03-02T12:01:00Z"}


def test_the_answer_counts_the_jobs_and_names_what_stands_out(sites):
    html = page(sites, "/jobs", host=SITE, **PERIOD)
    assert re.fullmatch(
        r"129 jobs: 90 completed , 28 failed , 2 cancelled , 9 unfinished \. "
        rf"warning Jobs fail on node {BROKEN_NODE}: 20 of 20 since .* warning .*{BAD_STORAGE}.*",
        answer(html),
    )
    assert [row for row in rows(html, "nodes") if "stands out" in row] == [
        f"{BROKEN_NODE} stands out 20 20"
    ]
    assert rows(html, "storage")[0] == f"{BAD_STORAGE} stands out 5 min 8 20"
    assert rows(html, "stuck")[1] == "INLRMS in the batch system 10 h 8"
    assert "PartitionDown (8)" in text(part(html, "stuck"))
    flows = {line["name"]: sum(line["y"]) for line in charts(html)["Jobs in and out"]["lines"]}
    assert flows == {"arrived": 121, "completed": 90, "failed": 28, "cancelled": 2}


def test_each_count_leads_to_that_many_jobs(sites):
    html = page(sites, "/jobs", where="queue != none or state ~ *", **PERIOD)
    counts = dict(re.findall(r'<a href="(/jobs[^"]*#list)">(\d+)\b', html))
    assert len(counts) > 25
    for link, count in counts.items():
        params = dict(parse_qsl(urlsplit(unescape(link)).query))
        assert len(sites.query("jobs", **params)) == int(count), link


def test_the_list_is_sorted_and_paged_and_each_job_leads_to_its_waterfall(sites):
    path, params = links(page(sites, "/jobs", host=SITE, **PERIOD))["Took"]
    seen = []
    while path:
        html = page(sites, path, **params)
        seen += (row.split()[0] for row in rows(html, "list"))
        path, params = links(html).get("Show the next ones", (None, None))
    assert seen == [
        row["jobid"] for row in sites.query("jobs", host=SITE, sort="-seconds", **PERIOD)
    ]
    path, params = links(html)[seen[-1]]
    assert 'id="waterfall"' in page(sites, path, **params)


def test_a_filter_that_matches_nothing_says_why(sites):
    found = answer(page(sites, "/jobs", where="system = arex or node = wn1", **PERIOD))
    assert found.startswith("No job matches the filter, of the 131 in this period. A job has no")
    assert f"did you mean {BROKEN_NODE}?" in found


def test_a_long_and_full_period_is_cut_with_a_word(sites, monkeypatch):
    period = {"since": "2026-01-01", "until": "2026-03-12T11:00Z", "host": SITE}
    assert answer(page(sites, "/jobs", **period)).startswith("129 jobs")
    monkeypatch.setattr(jobs, "_MANY_JOBS", 100)
    found = answer(page(sites, "/jobs", **period))
    assert found.startswith("32 jobs") and "this page starts at 2 Mar" in found


def test_the_host_page_lists_the_jobs_that_its_filter_selects(sites):
    html = page(sites, "/host", name=SITE, where="queue = grid and reason = stageout", **PERIOD)
    assert "The filter matches 8 jobs" in answer(html) and len(rows(html, "jobs")) == 8
    assert rows(page(sites, "/host", name=SITE, **PERIOD), "jobs")[0].startswith("pending0 INLRMS")


def test_a_host_with_many_jobs_gets_the_same_longest_ones_without_a_count(sites, monkeypatch):
    counted = rows(page(sites, "/host", name=SITE, **PERIOD), "jobs")
    monkeypatch.setattr(jobs, "_MAX_COUNTED_ON_A_HOST", 100)
    html = page(sites, "/host", name=SITE, **PERIOD)
    assert "About 120 ended" in html
    # The sample names five of the eight pending jobs.
    assert rows(html, "jobs")[:8] == counted[:5] + counted[8:11]
