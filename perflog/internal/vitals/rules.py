"""The checks that need no history. The store and `perforator` both run this list."""

from __future__ import annotations

from collections.abc import Iterator

from perflog.internal.vitals import dates, disks, memory, services
from perflog.internal.vitals.samples import Samples
from perflog.internal.vitals.watch import Watch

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


def watches(samples: Samples) -> Iterator[Watch]:
    return (watch for rule in _RULES for watch in rule(samples))
