"""The simulated records of one series, as arrays."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from perflog.internal.records.line import format_rest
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

    def lines(self, host: str) -> str:
        """What `format_record` gives, from one pattern, which is many times quicker."""
        names = host, self.version, self.system, None, None, self.metric
        ids = {name: "{:012x}" if x.dtype.kind == "i" else "{}" for name, x in self.ids.items()}
        middle = format_rest(names, ids | self.params, 0, self.unit).rpartition(", ")[0]
        pattern = f"{{}}Z{middle}, {'{:.9f}' if self.unit == 's' else '{}'} {self.unit}\n"
        times = np.datetime_as_string(np.round(self.times * 1e6).astype("datetime64[us]"))
        columns = (column.tolist() for column in (times, *self.ids.values(), self.values))
        return "".join(map(pattern.format, *columns))
