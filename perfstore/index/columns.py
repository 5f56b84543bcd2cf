"""Many records as arrays, for work that would be too slow with an object for each record."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perflog.internal.records.line import escape_key, unescape
from perflog.internal.records.record import Record
from perfstore.decoding.rows import pack, to_micros

#: Packed parameters are cut to this, which bounds the memory. A job's are a fifth as long.
MAX_PARAMS_CHARACTERS = 1000

#: A job's last records can be stamped this long after its end. A later one shows it was resumed.
END_SLACK_MICROS = 5 * 10**6
#: As a parameter's key, this gives a text that names each record's job: its host, a space, and
#: its `jobid`, which is only unique within a host.
JOB = "host jobid"

Texts = NDArray[np.object_]


def texts(values: Iterable[str]) -> Texts:
    return np.fromiter(values, object)


@dataclass(frozen=True)
class Columns:
    """A record in each position. A parameter is only taken apart when it is first asked for."""

    #: In microseconds since 1970.
    time: NDArray[np.int64]
    value: NDArray[np.float64]
    host: Texts
    metric: Texts
    packed: Texts
    _params: dict[str, Texts] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, records: Iterable[Record]) -> Columns:
        rows = [
            (to_micros(time), value, host or "", metric, pack(params)[:MAX_PARAMS_CHARACTERS])
            for time, host, *_, metric, params, value, _ in records
        ]
        times, values, hosts, metrics, packed = zip(*rows, strict=True) if rows else [()] * 5
        numbers = np.array(times, np.int64), np.array(values, np.float64)
        return cls(*numbers, texts(hosts), texts(metrics), texts(packed))

    @classmethod
    def joined(cls, parts: Sequence[Columns]) -> Columns:
        """The records of one part after those of another."""
        columns = zip(*(part._arrays for part in parts), strict=True)
        time, value, host, metric, packed = map(np.concatenate, columns)
        whole = cls(time, value, host, metric, packed)
        for key in parts[0]._params:
            whole._params[key] = np.concatenate([part.param(key) for part in parts])
        return whole

    @property
    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.time, self.value, self.host, self.metric, self.packed

    def __len__(self) -> int:
        return len(self.time)

    def param(self, key: str) -> Texts:
        """Each record's value of a parameter, or the empty text."""
        if key == JOB and key not in self._params:
            self._params[key] = self.host + " " + self.param("jobid")
        elif key not in self._params:
            start = f";{escape_key(key)}="
            found = [
                packed.rpartition(start)[2].partition(";")[0] if start in packed else ""
                for packed in self.packed.tolist()
            ]
            self._params[key] = texts(map(unescape, found) if "%" in "".join(found) else found)
        return self._params[key]

    def take(self, chosen: NDArray[Any]) -> Columns:
        """The records that a mask or an array of positions chooses."""
        time, value, host, metric, packed = (column[chosen] for column in self._arrays)
        params = {key: column[chosen] for key, column in self._params.items()}
        return Columns(time, value, host, metric, packed, params)
