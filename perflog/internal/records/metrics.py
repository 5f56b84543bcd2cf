"""What metrics mean: the rows of catalogue.txt, and what counts as failed.

Code asks here, and keeps no list of names. A name that has no row may be logged too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, cast

#: Stands for a state change's metric, such as `ACCEPTED-PREPARING`.
STATE_CHANGE = "OLD-NEW"

JOB_STATES = (
    "UNDEFINED",
    "ACCEPTED",
    "PREPARING",
    "SUBMIT",
    "INLRMS",
    "CANCELING",
    "FINISHING",
    "FINISHED",
    "DELETED",
)

Role = Literal[
    "timing",  # How long a piece of the host's own work took.
    "probe",  # How long the sampler took to look at something.
    "stage",  # How long a job spent in one stage, of which some are the host's work.
    "job",  # About one job, and mostly the job's own doing.
    "failure",  # Each record is a piece of work that failed.
    "sample",  # The state of the host.
    "work",  # A sample that counts the work itself.
    "resource",  # A sample of something that can run out.
    "amount",  # How much a piece of work moved or held.
    "fact",  # Describes the host, in its parameters.
    "progress",  # What a running application says of itself.
]

#: A record has failed if it has one of these parameters with any value but 0. Our hooks in ARC
#: write the first, `perflog time` and the shell functions the second, and Python's timers the last.
ERROR_PARAMETERS = ("exit", "exitstatus", "error")
#: It has also failed if it has one of these values, or if its metric's role is `failure`.
FAILED_VALUES = (("status", "failed"), ("status", "timeout"), ("finishstate", "failed"))

_MAX_NAME_CHARS = 80


class Metric(NamedTuple):
    """One row of the catalogue. The top of catalogue.txt explains the columns."""

    #: `any` for a metric that every system may hold.
    system: str
    name: str
    parameters: tuple[str, ...]
    unit: str
    role: Role
    #: The plain name, with its parameters in braces, and after ` | ` one that needs none.
    plain: str = ""
    meaning: str = ""
    #: Further parameters, which a line can only give as `key=value`.
    named: tuple[str, ...] = ()
    stock: bool = False
    clock: bool = False
    #: A state of ARC's jobs, if the metric is written by the clock while any job is in it.
    during: str = ""
    #: `up` or `down`, or empty for a metric that is never a lead.
    bad: str = ""
    least: float = 0.0
    echo: bool = False
    slows: tuple[str, ...] = ()
    but: tuple[tuple[str, str], ...] = ()

    def called(self, params: Mapping[str, str]) -> str:
        """`free space under /var`, or without its parameter `free space`.

        A metric that has no plain name is called `diskfree (cache)`.
        """
        short = {key: text[:_MAX_NAME_CHARS] for key, text in params.items()}
        for plain in filter(None, self.plain.split(" | ")):
            if short.keys() >= set(re.findall(r"{(\w+)}", plain)):
                return plain.format_map(short)
        name = self.name[:_MAX_NAME_CHARS]
        return f"{name} ({', '.join(short.values())})" if short else name

    def title(self, params: Mapping[str, str]) -> str:
        """As `called`, but a timing needs no parameters: `the batch command` is all of them."""
        if self.plain and not params and self.role in ("timing", "stage"):
            return re.sub(r" {\w+}", "", self.plain.partition(" | ")[0])
        return self.called(params)

    def is_judged(self, params: Mapping[str, str]) -> bool:
        """Whether this series says how long the host's own work took."""
        return self.role in ("timing", "probe", "stage") and not self._leaves_out(params)

    def may_lead(self, params: Mapping[str, str]) -> bool:
        """Whether a change in this series could explain a finding."""
        return bool(self.bad) and not self._leaves_out(params)

    def runs_by_clock(self, params: Mapping[str, str]) -> bool:
        """Whether this series goes on while the host has no jobs. One job's share never does."""
        return self.clock and params.get("scope", "all") == "all"

    def _leaves_out(self, params: Mapping[str, str]) -> bool:
        return any(params.get(key) == value for key, value in self.but)


def _rows(text: str) -> Iterator[Metric]:
    system = ""
    for paragraph in re.findall(r"^[^#\s].*(?:\n .*)*", text, re.MULTILINE):
        head, *words = (line.strip() for line in paragraph.splitlines())
        if head.startswith("["):
            system = head.strip("[]")
            continue
        name, keys, unit, (role, *rest) = (cell.split() for cell in head.split("|"))
        traits = dict(word.partition("=")[::2] for word in rest)
        key, _, values = traits.pop("but", "").partition(":")
        yield Metric(
            system,
            name[0],
            tuple(key for key in keys if not key.endswith("=")),
            unit[0],
            cast(Role, role),
            plain=words[0],
            meaning=" ".join(words[1:]),
            named=tuple(key[:-1] for key in keys if key.endswith("=")),
            stock=traits.pop("ARC", None) is not None,
            clock=traits.pop("clock", None) is not None,
            during=traits.pop("during", ""),
            bad=traits.pop("bad", ""),
            least=float(traits.pop("least", 0)),
            echo=traits.pop("echo", None) is not None,
            slows=tuple(traits.pop("slows", "").replace(",", " ").split()),
            but=tuple((key, value) for value in values.split(",") if value),
        )
        assert not traits, f"{name[0]} has unknown traits: {traits}"


CATALOGUE = tuple(_rows(Path(__file__).with_name("catalogue.txt").read_text("utf-8")))

#: What `systemdata` can measure on request: the sysinfo rows that come from a probe.
SAMPLED = frozenset(row.name for row in CATALOGUE if row.system == "sysinfo") - {
    "clockoffset",
    "controldirentries",
    "hostchange",
    "oldestjob",
    "unfinishedjob",
    "probetiming",
}

# Rows that share a name have the same parameters, unit and role.
_BY_NAME = {row.name.lower(): row for row in CATALOGUE}
_BY_SYSTEM = {(row.system, row.name): row for row in CATALOGUE}


def find_metric(name: str) -> Metric | None:
    """The row for `name` in any letter case. A state change gives its row, under its own name."""
    old, _, new = name.upper().partition("-")
    if old in JOB_STATES and new in JOB_STATES:
        plain = f"A-REX's work to move a job from {old} to {new}"
        return _BY_NAME[STATE_CHANGE.lower()]._replace(name=name.upper(), plain=plain)
    return _BY_NAME.get(name.lower())


def meaning_of(system: str, name: str, unit: str | None = None) -> Metric:
    """The row of a stored series. One that the catalogue lacks goes by its system and unit."""
    row = _BY_SYSTEM.get((system, name)) or find_metric(name)
    if unit is None:
        unit = row.unit if row else "s"
    if row and (row.name, row.unit) == (name, unit):
        return row
    if system == "jobmon":
        return Metric(system, name, (), unit, "progress")
    if unit == "s" and system != "sysinfo":
        return Metric(system, name, (), unit, "timing")
    return Metric(system, name, (), unit, "sample", bad="up")


def names_of(*roles: Role) -> tuple[str, ...]:
    """The names of the catalogue's metrics that have one of these roles."""
    return tuple(dict.fromkeys(row.name for row in CATALOGUE if row.role in roles))


_FAILURES = names_of("failure")


def has_failed(metric: str, params: Mapping[str, str]) -> bool:
    """Whether a record tells of a failure, whoever wrote it. A cancelled job has not failed."""
    return (
        metric in _FAILURES
        or any(params.get(key, "0") != "0" for key in ERROR_PARAMETERS)
        or any(params.get(key) == value for key, value in FAILED_VALUES)
    )
