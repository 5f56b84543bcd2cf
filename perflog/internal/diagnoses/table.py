"""Reads table.toml, which turns what a check or the detector saw into a diagnosis and advice."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from perflog.internal.query.filter import matcher, parse_filter
from perflog.internal.records.record import Record
from perflog.internal.times import EPOCH

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Severity = Literal["critical", "warning", "notice"]
SEVERITIES_WORST_FIRST: tuple[Severity, ...] = ("critical", "warning", "notice")

#: What the table's filters test: `kind`, `system`, `metric` and any parameters.
Facts = Mapping[str, str]
_Test = Callable[[Facts], bool]


class Case(NamedTuple):
    """One entry of the table. The table's own first lines explain the fields."""

    diagnosis: str
    #: Its place in the table, in which causes stand before their symptoms.
    rank: int
    fits: _Test
    evidence: str
    summary: str
    over: str
    cost: str
    advice: tuple[tuple[_Test, str], ...]
    explains: _Test

    def summary_for(self, words: Mapping[str, str], *, is_over: bool = False) -> str | None:
        """The summary, or `None` if it needs a name that `words` lacks."""
        return next(_filled([self.over if is_over else self.summary], words), None)

    def advice_for(self, facts: Facts, words: Mapping[str, str]) -> str:
        """What it costs jobs, and then what to do."""
        sentences = [text for applies, text in self.advice if applies(facts)]
        return " ".join(_filled(filter(None, [self.cost, *sentences]), words))


def find_case(facts: Facts) -> Case | None:
    return next((case for case in cases() if case.fits(facts)), None)


@cache
def cases() -> list[Case]:
    # TOML gathers the entries of one name, which loses their order. So each is read by itself.
    _, *entries = Path(__file__).with_suffix(".toml").read_text("utf-8").split("\n[[")
    return [
        _case(name, rank, entry)
        for rank, text in enumerate(entries)
        for name, (entry,) in tomllib.loads(f"[[{text}").items()
    ]


def _case(name: str, rank: int, entry: Mapping[str, Any]) -> Case:
    advice = tuple(
        (lambda _: True, each) if isinstance(each, str) else (_test(each["when"]), each["say"])
        for each in entry["advice"]
    )
    explains = _test(entry["symptoms"]) if "symptoms" in entry else lambda _: False
    summaries = entry["summary"], entry.get("over", "{moved}")
    texts = entry["evidence"], *summaries, entry.get("cost", "")
    return Case(name, rank, _test(entry["when"]), *texts, advice, explains)


def _test(text: str) -> _Test:
    matches = matcher(parse_filter(text))

    def test(facts: Facts) -> bool:
        system, metric = facts.get("system", ""), facts.get("metric", "")
        return matches(Record(EPOCH, None, None, system, None, None, metric, dict(facts), 0, ""))

    return test


def _filled(templates: Iterable[str], words: Mapping[str, str]) -> Iterator[str]:
    """Hosts choose the words, and people paste what stands in backticks. So there we quote."""
    quoted = {name: shlex.quote(text) for name, text in words.items()}
    for template in templates:
        parts = enumerate(template.split("`"))
        with suppress(KeyError):
            yield "`".join(part.format_map(quoted if at % 2 else words) for at, part in parts)
