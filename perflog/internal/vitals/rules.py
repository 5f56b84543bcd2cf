"""The checks that need no history. The store and `perforator` both run this list."""

from __future__ import annotations

from collections.abc import Iterator

from perflog.internal.vitals import dates, disks, memory, services
from perflog.internal.vitals.samples import Samples
from perflog.internal.vitals.watch import Sign

_RULES = (
    services.arex_down,
    services.arex_restarting,
    services.service_down,
    disks.disks,
    memory.low_memory,
    memory.growing_processes,
    dates.certificates,
    dates.crls,
    dates.clock,
)

#: The kinds of their findings. perflog/internal/diagnoses/table.toml has the words for each.
KINDS = (
    "down",
    "restarting",
    "unanswered",
    "full",
    "hung",
    "low-memory",
    "growing",
    "expiring",
    "clock",
)


def signs(samples: Samples) -> Iterator[Sign]:
    return (sign for rule in _RULES for sign in rule(samples))
