from datetime import UTC, datetime, timedelta

import pytest

from perflog.internal.records.metrics import meaning_of
from perfstore.dashboard.answers import of_fleet
from perfstore.dashboard.metric_answer import Facts, of_metric
from perfstore.findings import Finding, Verdict

NOW = datetime(2026, 3, 2, tzinfo=UTC)


@pytest.mark.parametrize(("young", "over"), [(0, 0), (2, 0), (4, 0), (1, 2)])
def test_a_metrics_verdict_is_the_same_when_a_longer_period_adds_doubts_and_old_findings(
    young, over
):
    def stopped(ended=None):
        return (Finding("ce", "stopped", NOW - timedelta(days=3), ended, metric="m"),)

    verdicts = [
        *(Verdict(f"hit{number}", stopped()) for number in range(4)),
        *(Verdict(f"over{n}", stopped(NOW - timedelta(days=2)), judged=1) for n in range(over)),
        *(Verdict(f"young{n}", reason="it is young", judged=1) for n in range(young)),
        *(Verdict(f"well{n}", judged=1) for n in range(4 - young - over)),
    ]
    facts = Facts(meaning_of("arex", "m", "s"), "m", [], verdicts, [])
    lead, *rest = of_metric(facts, "", NOW, UTC).sentences
    assert lead == "It is some hosts: m has a finding on 4 of 8 hosts."
    assert [" ".join(rest).count(f"hit{number}") for number in range(4)] == [1, 1, 1, 1]


def test_hosts_that_could_not_be_judged_are_counted_by_their_reason():
    reasons = ["it is young: 3 h", "it has no timings", "it is young: 5 h"]
    said = of_fleet([Verdict("ce", reason=reason) for reason in reasons]).sentences
    assert said == ["Could not tell for 3 hosts. For 2, it is young. For 1, it has no timings."]
