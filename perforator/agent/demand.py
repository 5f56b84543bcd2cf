"""What the store wants of this node."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from perflog.internal.errors import PerflogError

# The store has the same limits. These hold whatever it sends.
_SHORTEST_REFRESH = 0.1
_MAX_FILTERS = 100
_MAX_METRICS = 1000


@dataclass(frozen=True)
class Demand:
    """Everything that the store wants now. The empty default holds while it is unreachable."""

    version: int = 0
    #: The seconds between pushes, for each metric.
    subscriptions: Mapping[str, float] = field(default_factory=dict)
    #: Metrics wanted once, each with a number that tells one pull from the next.
    pulls: Mapping[str, int] = field(default_factory=dict)
    #: Watchers' filters. An empty filter matches every record.
    filters: tuple[str, ...] = ()
    #: The names that the store files this node's records under, the uploader's first.
    names: tuple[str, ...] = ()


def parse_demand(body: bytes) -> Demand:
    try:
        fields = json.loads(body)
        demand = Demand(
            int(fields["version"]),
            {name: max(_SHORTEST_REFRESH, float(r)) for name, r in fields["subscriptions"].items()},
            {name: int(number) for name, number in fields["pulls"].items()},
            tuple(map(str, fields["filters"][:_MAX_FILTERS])),
            tuple(map(str, fields["names"])),
        )
        if demand.names and max(len(demand.subscriptions), len(demand.pulls)) <= _MAX_METRICS:
            return demand
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    raise PerflogError("the reply to a poll is not a demand; is perflog_url a perfstore?")
