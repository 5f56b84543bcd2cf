"""Says why a stretch that stood out was no finding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime

from perfstore.findings import sentences
from perfstore.findings.detector import passed_over
from perfstore.findings.history import History
from perfstore.findings.model import Finding

_MAX_TOLD = 5


def near_misses(
    history: History, since: datetime, metric: str | None, known: Sequence[Finding]
) -> list[str]:
    """A sentence for each of the largest, but for those that a `known` finding covers."""
    told = []
    for episode in passed_over(history, max(0, history.step_at(since))):
        timing, span = episode.timing, map(history.time, (episode.onset, episode.end))
        names = timing.system, timing.metric, timing.params
        miss = Finding(history.host, "slower", next(span), next(span), *names)
        is_known = any(each.metric == miss.metric and each.overlaps(miss) for each in known)
        if metric in (None, miss.metric) and episode.shift > 0 and not is_known:
            size = sentences.times(math.exp(episode.shift))
            text = f"{sentences.subject(miss)} was {size} slower {sentences.when(miss)}"
            told.append((episode.shift, f"{text}; that is no finding, because {episode.veto}"))
    return [text for _, text in sorted(told, reverse=True)[:_MAX_TOLD]]
