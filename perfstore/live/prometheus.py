"""Fetch answers and the store's counters in Prometheus's text format."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Series = tuple[Mapping[str, str], float]

_STATUSES = ("ok", "pending", "down", "error", "unsupported")
_SUFFIXES = {"s": "_seconds", "B": "_bytes", "B/s": "_bytes_per_second", "ratio": "_ratio"}
# A node may not set these labels: `host` comes from its certificate, and the rest are Prometheus's.
_RESERVED_LABELS = ("host", "instance", "job", "le", "quantile")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def exposition(answers: Sequence[Mapping[str, Any]], own: Mapping[str, tuple[str, float]]) -> bytes:
    """A scrape's body. `own` gives the meaning and the value of each of the store's figures."""
    lines: list[str] = []
    for answer in answers:
        name = f"perflog_{answer['metric']}{_SUFFIXES.get(answer['unit'], '')}"
        lines += _family(name, f"The current {answer['metric']} of each node.", _values(answer))
    nodes = answers[0]["nodes"] if answers else {}
    up = [({"host": host}, int(node["status"] != "down")) for host, node in nodes.items()]
    lines += _family("perflog_agent_up", "Whether the node's agent is connected.", up)
    lines += _family("perflog_nodes", "Nodes by the status of their answer.", _statuses(answers))
    for name, (meaning, value) in own.items():
        lines += _family(f"perfstore_{name}", meaning, [({}, value)])
    return "".join(lines).encode()


def _values(answer: Mapping[str, Any]) -> Iterator[Series]:
    for host, node in answer["nodes"].items():
        for instance in node["instances"]:
            # To Prometheus, an empty label is no label.
            labels = {_label(key): text for key, text in instance["params"].items() if text}
            yield {"host": host, **dict(sorted(labels.items()))}, instance["value"]


def _statuses(answers: Iterable[Mapping[str, Any]]) -> Iterator[Series]:
    for answer in answers:
        counts = Counter(node["status"] for node in answer["nodes"].values())
        for status in _STATUSES:
            yield {"metric": answer["metric"], "status": status}, counts[status]


def _family(name: str, meaning: str, series: Iterable[Series]) -> Iterator[str]:
    # Prometheus refuses a series that comes twice, and one node must not spoil the scrape.
    unique = {_braces(labels): value for labels, value in series}
    if unique:
        yield f"# HELP {name} {meaning}\n"
        yield f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}\n"
        yield from (f"{name}{labels} {value!r}\n" for labels, value in unique.items())


def _braces(labels: Mapping[str, str]) -> str:
    pairs = ",".join(f'{name}="{text.translate(_ESCAPES)}"' for name, text in labels.items())
    return f"{{{pairs}}}".encode(errors="replace").decode() if pairs else ""


@lru_cache(maxsize=256)
def _label(key: str) -> str:
    name = re.sub(r"[^a-z0-9_]", "_", key.lower())
    return name if name[:1].isalpha() and name not in _RESERVED_LABELS else f"param_{name}"
