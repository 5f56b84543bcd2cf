from datetime import UTC, datetime

import pytest

from perfstore.dashboard.answers import of_fleet, of_metric
from perfstore.findings import Finding, Verdict

ROW = {"metric": "m", "host": "a", "p50": 1, "unit": "s"}


@pytest.mark.parametrize(
    ("hit", "well", "sentence"),
    [
        ("777", "7666666", "They all run ARC 7, against 1 of the 7 hosts without one."),
        ("776", "7666666", None),
        ("777", "7777776", None),
        ("7", "666", None),
        ("777", "", None),
    ],
)
def test_a_version_is_named_only_if_it_sets_the_hosts_with_a_finding_apart(hit, well, sentence):
    versions = {f"ce{number}": f"ARC {digit}" for number, digit in enumerate(hit + well)}
    stopped = (Finding("ce", "stopped", datetime.now(UTC)),)
    verdicts = [
        Verdict(host, stopped * (number < len(hit))) for number, host in enumerate(versions)
    ]
    said = of_metric([ROW], verdicts, versions, "", UTC).sentences
    assert [each for each in said if "They all run" in each] == [sentence] * bool(sentence)


def test_hosts_that_could_not_be_judged_are_counted_by_their_reason():
    reasons = ["it is young: 3 h", "it has no timings", "it is young: 5 h"]
    said = of_fleet([Verdict("ce", reason=reason) for reason in reasons]).sentences
    assert said == ["Could not tell for 3 hosts. For 2, it is young. For 1, it has no timings."]
