"""Findings in words."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from perfstore.findings import Finding
from perfstore.findings.sentences import describe

ONSET = datetime(2026, 3, 2, 6, 10, tzinfo=UTC)
LATER = ONSET + timedelta(minutes=20)


def finding(kind="slower", onset=ONSET, metric="scan", **fields):
    sizes = {"before": {"p50": 0.077, "failed": 0.01}, "after": {"p50": 0.316, "failed": 0.6}}
    return Finding("ce1", kind, onset, metric=metric, **{"ratio": 4.1, **sizes, **fields})


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (
            finding(params={"command": "squeue"}),
            "scan (squeue) has been 4.1 times slower since 2 Mar 07:10 CET "
            "(316 ms, usually 77 ms).",
        ),
        (
            finding(ended=LATER),
            "scan was 4.1 times slower for 20 min from 2 Mar 07:10 CET (316 ms, usually 77 ms).",
        ),
        (
            finding("drift"),
            "scan has grown slower day by day since about 2 Mar, by 4.1 times "
            "(316 ms, usually 77 ms).",
        ),
        (
            finding("failing", metric="transferfailed", params={"deliveryhost": "dds1"}),
            "the transfer of a file (dds1) has failed 60 % of the time since 2 Mar 07:10 CET "
            "(usually 1 %).",
        ),
        (
            finding("stopped"),
            "scan has had no records since 2 Mar 07:10 CET, "
            "though the host's other records went on.",
        ),
        (Finding("ce1", "silent", ONSET), "the host has been silent since 2 Mar 07:10 CET."),
    ],
)
def test_each_kind_is_one_sentence_in_the_readers_zone(found, words):
    assert describe(found, ZoneInfo("Europe/Oslo")).replace(" 2026", "") == words
