"""The judge of a host's vital signs. Its rules are those that `perforator status` runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

from perflog.internal.vitals.rules import KINDS, signs
from perflog.internal.vitals.samples import METRICS, Samples, Trace
from perflog.internal.vitals.watch import Sign, Spell, Trouble, spells
from perfstore.findings.history import HOUR, MINUTE, History
from perfstore.findings.model import Finding

#: An edit of arc.conf is recorded within this time of the last reading that it left in place.
_EDIT_SECONDS = 20 * MINUTE


def vitals(history: History, first: int, lasting: Sequence[Finding]) -> Iterator[Finding]:
    known = {finding.subject: finding for finding in lasting if finding.kind in KINDS}
    samples = Samples(_traces(history), cache(lambda name: Samples(_traces(history.whole(name)))))
    since = history.time(first)
    for sign in signs(samples):
        new = Finding(history.host, sign.kind, since, None, "sysinfo", sign.metric, sign.params)
        old = known.pop(new.subject, None)
        if old and old.onset.timestamp() >= sign.times[-1] + history.step:
            # The host's clock was ahead. If the trouble goes on, it is found again at a true time.
            yield replace(old, ended=old.onset)
            old = None
        if sign.is_spare and not old:
            continue
        held = _as_spell(old) if old else None
        for spell in spells(sign, since.timestamp(), held):
            is_old = held and spell.onset == held.onset
            removed = None if spell.ended else _removal(sign, samples, history.end)
            ended = spell.ended or removed
            yield replace(
                old if old and is_old else replace(new, onset=_time(spell.onset)),
                ended=None if ended is None else _time(ended),
                severity=spell.trouble.severity,
                figures={**spell.trouble.figures, **({"end": "removed"} if removed else {})},
            )
    yield from known.values()  # No data is no recovery.


def _removal(sign: Sign, samples: Samples, now: float) -> float | None:
    """When a directory, certificate or service was taken out of arc.conf, if it was.

    Its readings stopped at an edit, and the host has been sampled without it for an hour since.
    """
    if not (sign.kind == "unanswered" or "path" in sign.params) or sign.times[-1] > now - HOUR:
        return None
    # A directory that hangs has no free space to show, but is still looked at.
    looks = samples.named("fslatency", **sign.params) if sign.params else []
    last = max([sign.times[-1], *(each.times[-1] for each in looks)])
    edits = (time for each in samples.named("hostchange", kind="config") for time in each.times)
    edit = min((time for time in edits if last <= time <= last + _EDIT_SECONDS), default=None)
    beats = (each.times[-1] for each in samples.named("arexprocess"))
    return edit if edit and max(beats, default=0) >= edit + HOUR else None


def _as_spell(finding: Finding) -> Spell:
    return Spell(finding.onset.timestamp(), Trouble(finding.severity or "warning", finding.figures))


def _traces(history: History) -> Iterator[Trace]:
    for series in history.series:
        if series.system == "sysinfo" and series.metric in METRICS and len(series.at):
            times = history.start + series.at * history.step
            yield Trace(series.metric, series.params, times.tolist(), series.p50.tolist())


def _time(seconds: float) -> datetime:
    # A host can claim a heartbeat of any age.
    return datetime.fromtimestamp(max(round(seconds), 0), UTC)
