"""Whatever a host sends, the detector ends, and its findings make sense as rows and as words."""

import json
import warnings

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from perfstore.findings import Finding
from perfstore.findings.paragraphs import paragraphs
from tests.perfstore.findings.histories import Host

KINDS = [
    ("arex", "scan", "s", {}),
    ("arex", "jobstage", "s", {"stage": "stagein"}),
    ("backends", "calls", "s", {"command": "a"}),
    ("backends", "calls", "s", {"command": "b"}),
    ("backends", "calls", "s", {"command": "b", "exit": "1"}),
    ("data", "transfertime", "s", {"deliveryhost": "d"}),
    ("data", "schedulertime", "s", {"deliveryhost": "d"}),
    ("data", "dtrthroughput", "B/s", {"deliveryhost": "d"}),
    ("data", "dtrsize", "B", {"deliveryhost": "d"}),
    ("data", "transferfailed", "count", {"deliveryhost": "d"}),
    ("sysinfo", "arcjobs", "count", {"state": "INLRMS"}),
    ("sysinfo", "diskfree", "B", {}),
]
LEVELS = st.sampled_from([1, 5, 0, -1, 1e-30, 1e29])
#: Each part of a series has a length, a level, a share of steps with records, and a count.
PART = st.tuples(st.integers(1, 20), LEVELS, st.sampled_from([1, 0, 0.1]), st.sampled_from([1, 50]))
SERIES = st.tuples(st.lists(PART, min_size=1, max_size=4), st.sampled_from([0, 0.3]))


@given(
    st.sampled_from([0.5, 0.0625, 3, 9]),
    st.dictionaries(st.integers(0, len(KINDS) - 1), SERIES, min_size=2, max_size=6),
)
@example(0.5, {5: ([(1, 1, 0, 1), (1, 1, 1, 1)], 0), 7: ([(1, 5, 1, 1), (1, 1, 1, 1)], 0)})
@example(0.5, {5: ([(1, 1, 1, 1), (1, 1, 0, 1)], 0), 7: ([(1, 1, 1, 1), (1, 0, 1, 1)], 0)})
def test_any_history_gives_sound_findings(days, some):
    host = Host(days)
    for number, (parts, noise) in some.items():
        lengths, *columns = np.array(parts).T
        part = np.searchsorted(np.cumsum(lengths), host.steps * lengths.sum() / len(host.steps))
        level, share, count = (column[part] for column in columns)
        count *= host.chance.random(len(count)) < share
        system, metric, unit, params = KINDS[number]
        if count.any():
            host.timing(metric, level, count, system, unit, noise, **params)
    with warnings.catch_warnings(action="error"):
        verdict = host.verdict(hours=24 * days)
        for finding in verdict.findings:
            row = json.loads(json.dumps(finding.as_row(), allow_nan=False))
            assert Finding.from_row(row) == finding
            assert finding.onset < (finding.ended or host.end)
            if finding.kind in ("slower", "drift"):
                assert finding.ratio > 1 and None not in {**row["before"], **row["after"]}.values()
            if finding.evidence:
                finding.evidence.chart(host.ago(48), host.end, points=20)
    assert "nan" not in " ".join(paragraphs(verdict.findings))
