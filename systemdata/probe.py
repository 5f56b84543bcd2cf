"""What a probe is: a generator of values, which raises when it cannot tell."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from perflog.internal.config.load import Config


class Value(NamedTuple):
    """One measurement. The sampler adds the time, the host and the version."""

    metric: str
    value: float
    unit: str
    params: dict[str, str]
    #: Names the file that the record goes to.
    system: str = "sysinfo"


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
    #: On the monotonic clock.
    deadline: float
    #: What the probe left here on its last good run since the host booted. It must suit JSON.
    memory: dict[str, Any] = field(default_factory=dict)

    def time_left(self) -> float:
        """Raises once there is none. A long loop calls it, so that abandoned work also ends."""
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
    #: In seconds.
    timeout: float = 10
    #: Tells apart probes of one name: there is one for each directory, as each can hang alone.
    path: str | None = None
    #: Its memory says what has been recorded, so its next run must wait until that is so.
    records_once: bool = False

    @property
    def key(self) -> str:
        return self.name if self.path is None else f"{self.name} {self.path}"
