"""Scores any detector's rows against what a simulation says is true."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from perflog.internal.query.summary import Row
from perflog.internal.records.record import parse_time
from perfstore.simulator import SCENARIOS, Simulation, Truth, simulate

PERIOD = timedelta(days=1)
_NEAR = timedelta(minutes=30)
_FIRST_END = datetime(2026, 3, 2, tzinfo=UTC)


def simulations(seeds: range) -> Iterator[Simulation]:
    """Every scenario with every seed. They end at all hours of all days of the week."""
    for seed in seeds:
        for number, name in enumerate(SCENARIOS):
            end = _FIRST_END + timedelta(minutes=5 * ((seed * 577 + number * 311) % 2016))
            yield simulate(name, seed, host=f"{name}-{seed}.example", end=end)


def marks(truth: Truth, rows: Sequence[Row]) -> dict[str, bool]:
    """Whether the rows, worst first, got each thing right that the truth lets us ask.

    A notice is no alarm. A fault that was not found has neither its cause nor its onset right.
    """
    if truth.group != "fault":
        return {truth.group: all(row.get("severity") == "notice" for row in rows)}
    right = [row for row in rows if _reports(row, truth)]
    found = {"found": bool(right)}
    if truth.cause or truth.params:
        found["cause"] = bool(right) and _names_cause(right[0], truth)
    if truth.onset:
        onset = right and right[0].get("onset")
        found["onset"] = bool(onset) and abs(parse_time(onset) - truth.onset) <= _NEAR
    return found


def real_marks(onset: datetime | None, rows: Sequence[Row]) -> dict[str, bool]:
    """A labelled anomaly is found by a row that was still in force when it began, or came later."""
    if not onset:
        is_quiet = all(row.get("severity") == "notice" for row in rows)
        return {"unlabelled": is_quiet, "unremarked": not rows}
    ends = [row.get("ended") for row in rows]
    return {"labelled": any(not end or parse_time(end) > onset for end in ends)}


def _reports(row: Row, truth: Truth) -> bool:
    """A row with no kind counts as whichever of `slower` and `drift` is right."""
    kinds = [row["kind"]] if "kind" in row else ["slower", "drift"]
    return truth.kind in kinds and (not truth.metrics or row["metric"] in truth.metrics)


def _names_cause(row: Row, truth: Truth) -> bool:
    if truth.params:
        return row.get("params") == truth.params
    return any(
        name in truth.cause
        for lead in row["moved_with"][:1]
        for name in (lead["metric"], *(f"{lead['metric']}:{v}" for v in lead["params"].values()))
    )


class Tally:
    """For each thing that is scored, how often it was asked and how often it was wrong."""

    def __init__(self) -> None:
        self.asked: Counter[str] = Counter()
        self.wrong: Counter[str] = Counter()

    def add(self, found: dict[str, bool]) -> None:
        self.asked.update(found.keys())
        self.wrong.update(name for name, right in found.items() if not right)
