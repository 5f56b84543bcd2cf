"""`perfstore jobs`, its route and its client method."""

import csv
import json
import warnings

import pytest
from click.testing import CliRunner

from perflog.internal.records.line import format_record
from perfstore.__main__ import main
from perfstore.client import StoreWarning, UsageError
from perfstore.jobs.fields import FIELDS
from tests.support.busy_site import BAD_STORAGE, BROKEN_NODE, OLD_SITE, SINCE, SITE, ended, sample
from tests.support.live import client_of
from tests.support.scene import put
from tests.support.serving import store  # noqa: F401


@pytest.fixture(scope="module")
def ask(sites):
    """Gives the rows, and all that the store said beside them."""

    def ask(where=None, host=SITE, **options):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always", StoreWarning)
            rows = client.jobs(where, host=host, since=SINCE, **options)
        return rows, " | ".join(str(each.message) for each in said)

    with client_of(sites) as client:
        yield ask


def command(served, *words):
    words = ["jobs", "--since", SINCE, *words, *map(str, served.client_options())]
    runner = CliRunner()
    runner.mix_stderr = False  # click 8.1 would put the notes into stdout.
    return runner.invoke(main, words, catch_exceptions=False)


@pytest.mark.parametrize(
    ("where", "count"),
    [
        (None, 129),
        (f"finishstate = failed and node = {BROKEN_NODE}", 20),
        ("state = failed or state = cancelled", 30),
        ("exitcode > 100", 20),
        ("not node ~ *", 11),
        (f"storage = {BAD_STORAGE}", 20),
        (f"storage != {BAD_STORAGE}", 100),
        (f"storage = se1.example and failedstorage = {BAD_STORAGE}", 8),
        ("queue = long and instate > 8h", 6),
        ("value >= 46min and end < 2026-03-02T10:00Z", 2),
        ("start < 2026-03-02T06:00Z", 8),
        ("id = awaiting or localid = 1001", 2),
    ],
)
def test_a_filter_selects_by_any_field(ask, where, count):
    rows, said = ask(where)
    assert (len(rows), said) == (count, "")
    assert tuple(rows[0]) == FIELDS


def test_a_filter_can_choose_hosts(ask):
    counts = {
        f"host = {OLD_SITE}": 2,
        f"host = {OLD_SITE} or node = wn1.example": 22,
        f"host != {SITE}": 2,
    }
    assert {where: len(ask(where, host=None)[0]) for where in counts} == counts


def test_counts_name_the_broken_node_and_the_failing_storage_host_first(ask):
    def first(by):
        return list(ask(by=by)[0][0].values())

    assert first("node") == [BROKEN_NODE, 20, 0, 20, 0, 0]
    assert first("reason,exitcode") == ["exit", "127", 20, 0, 20, 0, 0]
    # More of the other host's jobs failed, but none of them there.
    assert first("storage") == [BAD_STORAGE, 20, 12, 8, 0, 0, 8]
    assert sum(row["count"] for row in ask(by="node")[0]) == 129
    assert ask(by="state", sort="count", limit=1) == (
        [
            {
                "state": "PREPARING",
                "count": 1,
                "completed": 0,
                "failed": 0,
                "cancelled": 0,
                "unfinished": 1,
            }
        ],
        "only the first 1 of 5 groups are listed: raise the limit",
    )


def test_a_sorted_list_is_cut_after_sorting_and_says_so(ask):
    rows, said = ask(sort=["-exitcode", "seconds"], limit=25)
    everything = ask()[0]
    ran = sorted((-int(row["exitcode"]), row["seconds"]) for row in everything if row["exitcode"])
    assert [(-int(row["exitcode"]), row["seconds"]) for row in rows] == ran[:25]
    assert said == "only the first 25 of 129 jobs are listed: raise the limit"


def test_unfinished_jobs_come_oldest_first_with_how_fresh_and_complete_they_are(ask):
    rows, said = ask(unfinished=True)
    assert [row["jobid"] for row in rows] == [*(f"pending{n}" for n in range(8)), "awaiting"]
    known = [rows[0][name] for name in ("localid", "queue", "waiting", "instate", "seconds", "end")]
    assert known == ["900", "long", "PartitionDown", 36000, 36060, None]
    assert f"{SITE} had 9 unfinished jobs when it was last sampled, at 2 Mar" in said
    assert said.endswith("; 9 are known by id")


def test_a_site_with_release_0_2_lists_and_what_is_missing_is_said_unasked(ask):
    rows, said = ask(host=OLD_SITE)
    assert {row["jobid"]: row["state"] for row in rows} == {
        "old-open": "FINISHING",
        "old-failed": "failed",
    }
    assert "had 3 unfinished jobs" in said and said.endswith("1 is known by id")


@pytest.mark.parametrize(
    ("where", "hint"),
    [
        ("Node = wn1", "a job has no field Node: did you mean node?"),
        ("duration > 1h", "did you mean seconds?"),
        ("node = wn1", f"did you mean {BROKEN_NODE}?"),
        ("state = inlrms", "did you mean INLRMS?"),
        ("state = FAILED", "did you mean failed?"),
        ("finishstate = canceled", "did you mean cancelled?"),
        ("state = pending", "did you mean batchstate = pending?"),
        ("node = wn*", "write node ~ for a glob"),
        ("queue = grid or queue = lnog", "did you mean long?"),
        ("host != bussy.example", f"did you mean {SITE}?"),
        ("seconds > 1GB", "seconds is a length of time"),
    ],
)
def test_a_slip_gets_a_hint(ask, where, hint):
    assert hint in ask(where)[1]


def test_a_right_word_that_no_job_has_is_no_slip(ask):
    assert ask("reason = memory") == ([], "")
    assert ask(host="bussy.example")[1].endswith(f"the nearest name is {SITE}")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "nodes"}, "cannot count jobs by 'nodes': did you mean node?"),
        ({"by": "node", "sort": "seconds"}, "cannot sort by 'seconds': use node, count,"),
        ({"limit": 0}, "limit: '0' is not a whole number above 0"),
        ({"where": "start > whenever"}, "start: "),
        ({"where": "seconds ~ 1*"}, "~ is for text"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(ask, options, cause):
    with pytest.raises(UsageError) as refusal:
        ask(**options)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"by": "storage"},
        {"unfinished": "true"},
        {"where": "node = wn1 or host = bussy.example"},
    ],
)
def test_a_site_learns_nothing_of_another(sites, params):
    site = sites.authority.host(OLD_SITE)
    for more in ({}, {"host": "bussy.example"}):
        reply = sites.request("GET", "/v1/jobs", site, params={"since": SINCE, **params, **more})
        whole = reply.text + str(reply.headers)
        assert reply.status_code == 200
        assert not any(name in whole for name in (SITE, BROKEN_NODE, BAD_STORAGE))
    assert sites.request("GET", f"/v1/jobs?since={SINCE}&host={SITE}", site).text == ""


def test_the_table_has_only_the_columns_in_use_and_times_are_in_the_askers_zone(sites):
    asked = "--where", "node = wn1.example", "--where", "end > 2026-03-02T12:50"
    heading, line = command(sites, *asked, "--timezone", "Europe/Oslo").stdout.splitlines()
    columns = "HOST JOBID LOCALID QUEUE STATE REASON EXITCODE NODE END SECONDS"
    assert " ".join(heading.split()) == columns
    assert line.endswith("12:52 CET  11 min")
    assert "did you mean wn1.example?" in command(sites, "--where", "node = wn1").stderr


def test_a_host_under_its_certificates_second_name_has_its_unfinished_jobs(store):  # noqa: F811
    records = sample({"INLRMS": 1}, (600, {"jobid": "stuck", "state": "INLRMS"}))
    store.put(
        store.authority.host("alias.example", SITE), "f", b"".join(map(format_record, records))
    )
    for host in ((), ("--host", SITE)):
        assert "stuck" in command(store, "--unfinished", *host).stdout
    assert "is called" not in command(store, "--host", SITE, "--where", "queue = none").stderr


def test_a_hosts_text_starts_no_formula_and_json_keeps_it(store):  # noqa: F811
    formula = '=HYPERLINK("x";1),\x1b[2J'
    put(store, SITE, ended("@j", 5, 1, node=formula))
    (row,) = csv.DictReader(command(store, "--format", "csv").stdout.splitlines())
    assert row["jobid"] == "'@j" and row["node"].startswith("'=HYPERLINK")
    assert json.loads(command(store, "--format", "json").stdout)["node"] == formula
    assert "\x1b" not in command(store, "--by", "node").stdout
