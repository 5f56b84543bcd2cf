"""The simulated records of one series, as arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from perflog.internal.records.line import format_rest
from perflog.internal.records.record import Record
from perfstore.simulator.jobs import Floats


@dataclass(frozen=True)
class Stream:
    """The records of one series."""

    system: str
    metric: str
    params: dict[str, str]
    unit: str
    #: Unix seconds.
    times: Floats
    values: Floats
    #: A parameter that differs from record to record, such as `dtr`, with each one's value.
    #: A number is written as a hexadecimal id.
    ids: dict[str, np.ndarray] = field(default_factory=dict)
    version: str | None = None

    def only(self, kept: np.ndarray, **params: str) -> Stream:
        ids = {name: numbers[kept] for name, numbers in self.ids.items()}
        changes = {"times": self.times[kept], "values": self.values[kept], "ids": ids}
        return replace(self, params={**self.params, **params}, **changes)

    def records(self, host: str) -> Iterator[Record]:
        names = host, self.version, self.system, None, None, self.metric
        for place, (time, value) in enumerate(zip(self.times, self.values.tolist(), strict=True)):
            ids = {
                name: text.format(self.ids[name][place]) for name, text in self._patterns.items()
            }
            at = datetime.fromtimestamp(time, UTC)
            yield Record(at, *names, {**ids, **self.params}, value, self.unit)

    def lines(self, host: str) -> str:
        """What `format_record` gives, from one pattern, which is many times quicker."""
        names = host, self.version, self.system, None, None, self.metric
        params = {**self._patterns, **self.params}
        middle = format_rest(names, params, 0, self.unit).rpartition(", ")[0]
        pattern = f"{{}}Z{middle}, {'{:.9f}' if self.unit == 's' else '{}'} {self.unit}\n"
        times = np.datetime_as_string(np.round(self.times * 1e6).astype("datetime64[us]"))
        columns = (column.tolist() for column in (times, *self.ids.values(), self.values))
        return "".join(map(pattern.format, *columns))

    @property
    def _patterns(self) -> dict[str, str]:
        return {
            name: "{:012x}" if ids.dtype.kind == "i" else "{}" for name, ids in self.ids.items()
        }
