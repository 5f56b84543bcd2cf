"""Answering Prometheus: its text format, and its time limit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from aiohttp import web

from perflog.internal.records.units import as_number

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

#: The labels and the value.
Point = tuple[Mapping[str, str], float]

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def scrape_time(request: web.Request) -> float | None:
    """The seconds that a scrape may wait, leaving time for the handshake and the answer."""
    timeout = as_number(request.headers.get("X-Prometheus-Scrape-Timeout-Seconds", ""))
    return max(timeout / 2, timeout - 2) if timeout and timeout > 0 else None


def family(name: str, meaning: str, series: Iterable[Point]) -> str:
    """The lines of one metric. It is a counter if its name ends in `_total`, or else a gauge."""
    # Prometheus refuses a series that comes twice, and one node must not spoil the scrape.
    unique = {_braces(labels): value for labels, value in series}
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = "".join(f"{name}{labels} {value!r}\n" for labels, value in unique.items())
    return lines and f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n{lines}"


def _braces(labels: Mapping[str, str]) -> str:
    pairs = ",".join(f'{name}="{text.translate(_ESCAPES)}"' for name, text in labels.items())
    return f"{{{pairs}}}".encode(errors="replace").decode() if pairs else ""
