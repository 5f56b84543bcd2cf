"""What one run of the publisher did."""

from __future__ import annotations

from dataclasses import dataclass, field

from perflog.internal.errors import PerflogError


@dataclass
class Outcome:
    #: What the store newly stored: segments, their uncompressed bytes, and their lines.
    segments: int = 0
    size: int = 0
    records: int = 0
    rejected: int = 0
    #: Why the store does not have everything.
    error: PerflogError | None = None
    #: A line for each fault that needs a person but did not stop the run.
    problems: list[str] = field(default_factory=list)
    #: A line for each thing that a person should know, though the run did all that it should.
    notices: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        if self.problems:
            return PerflogError.exit_status
        return self.error.exit_status if self.error else 0
