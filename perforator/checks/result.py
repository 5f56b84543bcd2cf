"""What one step of `perforator check` found."""

from __future__ import annotations

from typing import NamedTuple

from perflog.internal.errors import PerflogError


class Check(NamedTuple):
    #: `ok`, `note`, `warning` or `FAILED`; or `critical`, for a vital sign.
    verdict: str
    topic: str
    text: str
    exit_status: int = 0


def failure(topic: str, text: str, status: int = PerflogError.exit_status) -> Check:
    return Check("FAILED", topic, text, status)
