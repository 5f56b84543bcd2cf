"""What a probe is: a generator of values, which raises when it cannot tell."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from perflog.internal.config.load import Config

#: A journaled probe sets this key of its state to be run again at once, for more of a backlog.
MORE = "more"


class Value(NamedTuple):
    """One measurement. The sampler adds the host and the version."""

    metric: str
    value: float
    unit: str
    params: dict[str, str]
    #: Names the file that the record goes to.
    system: str = "sysinfo"
    #: When it happened, unless that is when the probe ran.
    time: datetime | None = None
    #: The program that measured it.
    subsystem: str = "systemdata"


class NoDataError(Exception):
    """There is nothing to measure on this host, which is no failure."""


class ProbeError(Exception):
    """There is something to measure, and the probe could not."""


class DeadlineError(Exception):
    """The probe's time is up."""


@dataclass(frozen=True)
class Context:
    """What a probe is given for one run."""

    config: Config
    #: When the probe must have ended, on the monotonic clock.
    deadline: float
    #: What the probe left here on its last good run since the host booted. It must suit JSON.
    state: dict[str, Any] = field(default_factory=dict)

    @property
    def controldir(self) -> Path:
        """A-REX's control directory. A host that has none has nothing for the probe to measure."""
        if self.config.controldir is None:
            raise NoDataError("no A-REX is configured")
        return self.config.controldir

    def time_left(self) -> float:
        """Seconds until the deadline. Past it this raises, so a long loop calls it to end there."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise DeadlineError
        return left


@dataclass(frozen=True)
class Probe:
    """One topic. What `measure` yields before it raises or hangs is still recorded."""

    name: str
    metrics: tuple[str, ...]
    measure: Callable[[Context], Iterable[Value]]
    #: The seconds that one run may take.
    timeout: float = 10
    #: The directory that it reads. Each directory has its own probe, as each can hang alone.
    path: str | None = None
    #: Whether its state says what has been recorded. Its next run then waits for the writing.
    records_once: bool = False
    #: Whether such a probe keeps its state in a journal, so that a kill or a reboot repeats no
    #: record. The values of a run that does not end well are dropped, since the next yields them.
    journaled: bool = False
    #: Gives the values that a timeout itself amounts to, from the seconds waited.
    on_timeout: Callable[[float], Iterable[Value]] | None = None

    @property
    def key(self) -> str:
        return self.name if self.path is None else f"{self.name} {self.path}"
