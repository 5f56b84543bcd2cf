"""The rows of a comparison of releases, in words. Hosts chose the names, so callers escape them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from perflog.internal.query.summary import Row
from perflog.internal.records.metrics import meaning_of
from perflog.internal.words import MAX_NAME, plural

#: With fewer hosts there is no interval, since one host's incident could decide it.
MIN_HOSTS = 5
NO_CHANGE = "no host that you may see and asked about changed its ARC version in the period"


Outcome = Literal["slower", "quicker", "no clear change", "too few hosts"]


def outcome(row: Row) -> Outcome:
    if row["low"] is None:
        return "too few hosts"
    return "slower" if row["low"] > 1 else "quicker" if row["high"] < 1 else "no clear change"


def is_clear(row: Row) -> bool:
    return outcome(row) in ("slower", "quicker")


def timing(row: Row) -> str:
    return meaning_of(row["system"], row["metric"], "s").title({})


def change(old: str, new: str) -> str:
    return f"from {old[:MAX_NAME]} to {new[:MAX_NAME]}"


def factor(ratio: float) -> str:
    """`1.25`, `0.80` or `20`."""
    return f"{ratio:.2f}" if 0.1 <= ratio < 10 else f"{float(f'{ratio:.2g}'):,g}"


def interval(row: Row) -> str:
    return "" if row["low"] is None else f"{factor(row['low'])} to {factor(row['high'])}"


def describe(row: Row, what: str | None = None) -> str:
    """Only an interval that leaves out 1 lets a release be blamed or praised."""
    what, going = what or timing(row), change(row["from"], row["to"])
    took, hosts = f"{factor(row['ratio'])} times as long", plural(row["hosts"], "host")
    if row["low"] is None:
        return (
            f"After going {going}, {what} took {took} on {hosts}. "
            f"It takes {MIN_HOSTS} hosts to tell whether the release is the cause."
        )
    made = f"made {what} {outcome(row)}" if is_clear(row) else f"made no clear change to {what}"
    return f"Going {going} {made}: {took} on {hosts} (95 % interval {interval(row)})."


def doubts(untold: Mapping[tuple[str, str], int]) -> list[str]:
    return [
        f"could not tell for {plural(hosts, 'host')} that went {change(*versions)}, "
        "because there are too few records at like hours before and after"
        for versions, hosts in untold.items()
    ]
