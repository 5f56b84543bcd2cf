"""Estimating how many lines give no record, far more cheaply than reading them.

Every line costs the reader a few microseconds, however short it is. So a body of a few KiB that
unpacks to millions of junk lines would cost minutes.
"""

from __future__ import annotations

import random

from perflog.internal.reading.parser import Parser
from perflog.internal.records.record import Record

#: The most lines without a record in one upload. They cost about half a second.
MAX_JUNK_LINES = 100_000

#: One byte in so many is sampled.
_STRIDE = 16 << 10
#: A longer line costs little for its size, whatever it holds.
_MAX_SAMPLED_LINE = 256


def estimate_junk_lines(chunk: bytes) -> float:
    """Read the lines at some random bytes. A short line is hit less often, so it weighs more."""
    parser, estimate = Parser(), 0.0
    for base in range(0, len(chunk) - _STRIDE + 1, _STRIDE):
        position = base + random.randrange(_STRIDE)
        start, end = chunk.rfind(b"\n", 0, position) + 1, chunk.find(b"\n", position) + 1
        if start and 0 < end - start <= _MAX_SAMPLED_LINE:
            items = parser.numbered([(1, chunk[start:end])])
            if not [item for _, item in items if isinstance(item, Record)]:
                estimate += _STRIDE / (end - start)
    return estimate
