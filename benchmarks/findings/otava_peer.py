"""Apache Otava with its default settings, in its own Python. Each line in is a question in JSON.

Otava finds change points. A rise of a timing within the period counts as a finding. Its leads are
the samples with a change point within half an hour of that, the largest change first.
"""

import json
import sys
from datetime import UTC, datetime

from otava.analysis import compute_change_points

NEAR_SECONDS = 1800


def changes(series):
    """The time and the statistics of each change point."""
    points, _ = compute_change_points(series["values"])
    return [(series["times"][point.index], point.stats) for point in points]


def rows(question):
    rises = [
        (stats.forward_rel_change(), time, timing)
        for timing in question["timings"]
        for time, stats in changes(timing)
        if time >= question["since"] and stats.mean_2 > stats.mean_1
    ]
    moves = [
        (stats.change_magnitude(), time, sample)
        for sample in (question["samples"] if rises else ())
        for time, stats in changes(sample)
    ]
    moves.sort(key=lambda move: -move[0])
    for _, onset, timing in sorted(rises, key=lambda rise: -rise[0]):
        leads = [sample for _, time, sample in moves if abs(time - onset) <= NEAR_SECONDS]
        yield {
            "metric": timing["metric"],
            "params": timing["params"],
            "onset": f"{datetime.fromtimestamp(onset, UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
            "moved_with": [{"metric": lead["metric"], "params": lead["params"]} for lead in leads],
        }


for line in sys.stdin:
    print(json.dumps(list(rows(json.loads(line)))), flush=True)
