"""The judge of a host's vital signs. Its rules are those that `perforator status` runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

from perflog.internal.vitals.rules import KINDS, watches
from perflog.internal.vitals.samples import METRICS, Samples, Track
from perflog.internal.vitals.watch import Spell, Trouble, spells
from perfstore.findings.history import History
from perfstore.findings.model import Finding


def vitals(history: History, first: int, lasting: Sequence[Finding]) -> Iterator[Finding]:
    known = {finding.subject: finding for finding in lasting if finding.kind in KINDS}
    samples = Samples(_tracks(history), cache(lambda name: Samples(_tracks(history.whole(name)))))
    since = history.time(first)
    for watch in watches(samples):
        new = Finding(history.host, watch.kind, since, None, "sysinfo", watch.metric, watch.params)
        old = known.pop(new.subject, None)
        if old and old.onset.timestamp() >= watch.times[-1] + history.step:
            # The host's clock was ahead. If the trouble goes on, it is found again at a true time.
            yield replace(old, ended=old.onset)
            old = None
        if watch.is_spare and not old:
            continue
        held = _as_spell(old) if old else None
        for spell in spells(watch, since.timestamp(), held):
            is_old = held and spell.onset == held.onset
            yield replace(
                old if old and is_old else replace(new, onset=_time(spell.onset)),
                ended=None if spell.ended is None else _time(spell.ended),
                severity=spell.trouble.severity,
                figures=spell.trouble.figures,
            )
    yield from known.values()  # No data is no recovery.


def _as_spell(finding: Finding) -> Spell:
    return Spell(finding.onset.timestamp(), Trouble(finding.severity or "warning", finding.figures))


def _tracks(history: History) -> Iterator[Track]:
    for series in history.series:
        if series.system == "sysinfo" and series.metric in METRICS and len(series.at):
            times = history.start + series.at * history.step
            yield Track(series.metric, series.params, times.tolist(), series.p50.tolist())


def _time(seconds: float) -> datetime:
    # A host can claim a heartbeat of any age.
    return datetime.fromtimestamp(max(round(seconds), 0), UTC)
