"""How many files the control directory holds."""

from __future__ import annotations

from collections.abc import Iterator

from systemdata.controldir import count_files
from systemdata.probe import Context, Probe, Value


def _measure(context: Context) -> Iterator[Value]:
    yield Value("controldirfiles", count_files(context), "count", {})


PROBE = Probe("controldirfiles", ("controldirfiles",), _measure, timeout=60)
