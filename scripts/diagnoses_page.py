"""Writes the sections of docs/reference/diagnoses.md from the table of diagnoses."""

from __future__ import annotations

import re
from itertools import groupby
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parent.parent
TABLE = ROOT / "perflog/internal/diagnoses/table.toml"
PAGE = ROOT / "docs/reference/diagnoses.md"
MARK = f"<!-- `make man` writes the rest from {TABLE.relative_to(ROOT)} -->\n"

#: What stands for a name in braces, where that name in capitals would not explain itself.
_STAND_INS = {
    "since": "since TIME",
    "moved": "…",
    "lead": "CHANGE",
    "example": "JOBID",
    "because": "REASON",
    "why": "REASON",
    "what": "space",
    "eta": "TIME",
    "took": "TIME",
    "age": "TIME",
    "span": "TIME",
    "left": "SIZE",
    "times": "N times",
    "way": "ahead of",
    **dict.fromkeys(("failed", "count", "starts", "waiting"), "N"),
    **dict.fromkeys(("jobs", "total", "running"), "M"),
}
_HOW = {"disk-full": "full", "filesystem-slow": "slow or hung", "certificate": "expired"}


def page() -> str:
    """The page's own beginning, and then a section for each diagnosis."""
    parts = [PAGE.read_text().partition(MARK)[0] + MARK]
    for diagnosis, cases in sorted(tomllib.loads(TABLE.read_text()).items()):
        parts.append(f"## {diagnosis}\n")
        how = _HOW.get(diagnosis, "HOW")
        for advice, alike in groupby(cases, lambda case: case["advice"]):
            for case in alike:
                summary = case["summary"].replace("{how}", how)
                words = (f"**{summary}**", case["evidence"], case.get("cost", ""))
                parts.append(_readable(" ".join(words).strip()) + "\n")
            parts.append("".join(f"- {_readable(_line(each))}\n" for each in advice))
    return "\n".join(parts)


def _line(advice: str | dict[str, str]) -> str:
    return advice if isinstance(advice, str) else f"If `{advice['when']}`: {advice['say']}"


def _readable(template: str) -> str:
    return re.sub(r"\{(\w+)\}", lambda name: _STAND_INS.get(name[1], name[1].upper()), template)


if __name__ == "__main__":
    PAGE.write_text(page())
