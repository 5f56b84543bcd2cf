from datetime import datetime, timedelta, timezone

import pytest

from perflog.internal.query.filter import FilterError
from perflog.internal.query.slips import filter_slips, period_slips, why_empty


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("interface = “eth0”", "curly quote"),
        ("‘host’ = a", "curly quote"),
        ("not Metric = loadavg", "did you mean metric?"),
        ("jobID = a", "did you mean jobid?"),
        ("value > 500Mb/s", "write Mbit/s"),
        ("value>='1.5 Gb/s'", "write Gbit/s"),
        ("jobid = 4711.1", "quote the id"),
        ("jobid = 12345678901234567890", "quote the id"),
        ("metric != SCAN-*", "write not metric ~"),
        ("size > 1MB", "only value takes a unit"),
    ],
)
def test_a_likely_slip_is_always_told(text, told):
    (slip,) = filter_slips(text)
    assert told in slip


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("metirc = loadavg", "did you mean metric?"),
        ("hostname = a", "did you mean host?"),
        ("metric = scan-jobs", "did you mean SCAN-JOBS?"),
        ("metric = accepted-preparing", "did you mean ACCEPTED-PREPARING?"),
        ("metric = lrmscalltime", "did you mean lrmscalltiming?"),
        ("system = AREX", "did you mean arex?"),
        ("metric = SCAN-*", "for a glob"),
        ("host = a,b", "host = A or host = B"),
        ('metric ~ "^SCAN.*"', "only * and ? are special"),
        ("host ~ ce1", "put * around"),
        ("host = a and host = b", "join them with or"),
        ("metric = dtrsize and value > 1s", "has the unit B"),
        ("duration > 1", "did you mean value?"),
        ("metric ~ scan-*", "letter case"),
        ("lrms = SLURM", "did you mean lrms = slurm?"),
        ("state = running", "did you mean state = RUNNING?"),
        ("host ~ CE1*", "did you mean host ~ ce1*?"),
        ("jobid = https://ce1.example.org:443/arex/1ea7fe2c9869", "after the last /"),
        ("unit = ms", "whatever a table shows"),
        ("time = 2026-12-25", "one microsecond"),
        ("version = 6.17", "ARC 6.17*"),
    ],
)
def test_a_guess_is_told_only_of_an_empty_answer(text, told):
    (guess,) = why_empty(text)
    assert told in guess
    assert filter_slips(text) == []


@pytest.mark.parametrize(
    "text",
    [
        'metric ~ "SCAN-*" and value > 250ms',
        "metric = ACCEPTED-PREPARING or metric = loadavg",
        'jobid = "4711.1" and params.host = a',
        "jobid = 4711 and value > 500MB/s and value < 9Gbit/s",
        "Colour = red",
        "period = 5m and state = RUNNING and queue = Long and unit = s",
    ],
)
def test_a_sound_filter_gets_no_remark(text):
    assert filter_slips(text) == why_empty(text) == []


@pytest.mark.parametrize(("typed", "meant"), [("=>", ">="), ("<>", "!="), ("!~", "not NAME ~")])
def test_another_languages_operator_is_refused_with_ours(typed, meant):
    with pytest.raises(FilterError, match=f"position 7: {typed} is no operator: write {meant}"):
        filter_slips(f"queue {typed} a")


def test_a_period_that_can_hold_nothing():
    now, hour = datetime.now(timezone.utc), timedelta(hours=1)
    assert "in the future" in period_slips(now + hour, None)[0]
    assert "not after its start" in period_slips(now - hour, now - 2 * hour)[0]
    assert period_slips(now - hour, now + hour) == period_slips(None, now) == []
