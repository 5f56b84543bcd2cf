"""Fetch answers and the store's counters in Prometheus's text format."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from perfstore.http.prometheus import Point, family

_STATUSES = ("ok", "pending", "down", "error", "unsupported")
_SUFFIXES = {"s": "_seconds", "B": "_bytes", "B/s": "_bytes_per_second", "ratio": "_ratio"}
# A node may not set these labels: `host` comes from its certificate, and the rest are Prometheus's.
_RESERVED_LABELS = ("host", "instance", "job", "le", "quantile")


def exposition(answers: Sequence[Mapping[str, Any]], own: Mapping[str, tuple[str, float]]) -> bytes:
    """A scrape's body. `own` gives the meaning and the value of each of the store's figures."""
    lines = []
    for answer in answers:
        name = f"perflog_{answer['metric']}{_SUFFIXES.get(answer['unit'], '')}"
        lines.append(family(name, f"The current {answer['metric']} of each node.", _values(answer)))
    nodes = answers[0]["nodes"] if answers else {}
    up = [({"host": host}, int(node["status"] != "down")) for host, node in nodes.items()]
    lines.append(family("perflog_agent_up", "Whether the node's agent is connected.", up))
    lines.append(
        family("perflog_nodes", "Nodes by the status of their answer.", _statuses(answers))
    )
    for name, (meaning, value) in own.items():
        lines.append(family(f"perfstore_{name}", meaning, [({}, value)]))
    return "".join(lines).encode()


def _values(answer: Mapping[str, Any]) -> Iterator[Point]:
    for host, node in answer["nodes"].items():
        for instance in node["instances"]:
            # To Prometheus, an empty label is no label.
            labels = {_label(key): text for key, text in instance["params"].items() if text}
            yield {"host": host, **dict(sorted(labels.items()))}, instance["value"]


def _statuses(answers: Iterable[Mapping[str, Any]]) -> Iterator[Point]:
    for answer in answers:
        counts = Counter(node["status"] for node in answer["nodes"].values())
        for status in _STATUSES:
            yield {"metric": answer["metric"], "status": status}, counts[status]


@lru_cache(maxsize=256)
def _label(key: str) -> str:
    name = re.sub(r"[^a-z0-9_]", "_", key.lower())
    return name if name[:1].isalpha() and name not in _RESERVED_LABELS else f"param_{name}"
