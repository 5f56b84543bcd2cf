"""This host's vital signs, by the rules and in the words that the store uses."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timezone
from functools import cache
from typing import NamedTuple

from perflog.internal.config.load import Config
from perflog.internal.diagnoses.table import Severity, find_case
from perflog.internal.records.record import Record
from perflog.internal.times import find_zone, moment
from perflog.internal.vitals.rules import signs
from perflog.internal.vitals.samples import HOUR, METRICS, MIB, MINUTE, Samples, Trace
from perflog.internal.vitals.watch import Sign, Spell, rank, spells
from perforator.last_sample import PAST_SECONDS, RECENT_SECONDS, vital_records
from systemdata.probes import all_probes
from systemdata.recording import records_of
from systemdata.sampler import Sampler

#: These probes cost next to nothing, and open no connection.
QUICK_PROBES = ("arex", "heartbeat", "hostcert")
ALL_PROBES = (*QUICK_PROBES, "webservice", "disk", "memory", "crls")
#: A command gives up on a look at the host after this long, and leaves behind what hangs.
DEADLINE_SECONDS = 60
#: What has had no reading for this long before the last sample is no longer there to be sampled.
_GONE_SECONDS = 20 * MINUTE
#: The parameters that tell traces apart.
_NAMING = ("role", "path", "process", "state", "kind")


class Ailment(NamedTuple):
    """Something that is wrong on this host now."""

    diagnosis: str
    severity: Severity
    summary: str
    advice: str
    params: dict[str, str]


def ailments(config: Config, timings: Sequence[Record], probes: Collection[str]) -> list[Ailment]:
    """What the recorded samples and a fresh one of `probes` show, worst first.

    `timings` are those of the last recorded sample.
    """
    fresh = _fresh(config, timings, probes)

    def traces(seconds: float) -> list[Trace]:
        return _traces([*vital_records(config, seconds), *fresh])

    past = cache(lambda: Samples(traces(PAST_SECONDS)))  # One reading serves every metric.
    samples = Samples(traces(RECENT_SECONDS), lambda _metric: past())
    sampled = max((each.time.timestamp() for each in timings), default=0)
    found = [
        (sign, spell)
        for sign in signs(samples)
        if not sign.is_spare and (sign.times[-1] > sampled - _GONE_SECONDS or sign.kind == "clock")
        if (spell := _present(sign))
    ]
    found.sort(key=lambda pair: rank(pair[1].trouble))
    return [_worded(config, sign, spell) for sign, spell in found]


def is_arex_stopped(found: Iterable[Ailment], timings: Iterable[Record]) -> bool:
    """Whether A-REX is down or its control directory hangs. Its silence is then no news."""
    return ("heartbeat", None) in _hung(timings) or any(
        each.diagnosis == "arex-down" for each in found
    )


def _hung(timings: Iterable[Record]) -> set[tuple[str | None, str | None]]:
    timeouts = (each.params for each in timings if each.params.get("status") == "timeout")
    return {(params.get("probe"), params.get("path")) for params in timeouts}


def _fresh(config: Config, timings: Sequence[Record], names: Collection[str]) -> list[Record]:
    """A probe that has just hung is not run again: each thread on a dead mount stays for good."""
    hung = _hung(timings)
    if config.directory.exists() and shutil.disk_usage(config.directory).free < MIB:
        names = {*names, "disk"}  # No sample can have recorded that.
    wanted = (probe for probe in all_probes(config) if probe.name in names)
    probes = [probe for probe in wanted if (probe.name, probe.path) not in hung]
    return records_of(config, Sampler(config, probes).sample())


def _traces(records: Iterable[Record]) -> list[Trace]:
    """Records that are dated after the last one to be written are from a clock that was ahead."""
    readings: dict[tuple[str, tuple[tuple[str, str], ...]], list[tuple[float, float]]] = {}
    for record in records:
        if record.metric in METRICS:
            params = tuple((key, record.params[key]) for key in _NAMING if key in record.params)
            reading = record.time.timestamp(), record.value
            readings.setdefault((record.metric, params), []).append(reading)
    traces = []
    for (metric, params), pairs in readings.items():
        times, values = zip(*sorted(pair for pair in pairs if pair[0] <= pairs[-1][0]))
        traces.append(Trace(metric, dict(params), times, values))
    return traces


def _present(sign: Sign) -> Spell | None:
    """The spell that the last reading is part of.

    Whoever asks on the host has just mended something, or has a monitor that asks again by itself.
    So a recovery is told at once, and so is anything critical.
    """
    last = len(sign.times) - 1
    strict = sign.assess(last, 1)
    lasting = [spell for spell in spells(sign, sign.times[last] - HOUR) if spell.ended is None]
    if lasting and sign.is_bad(last):
        return lasting[0]
    if strict and strict.severity == "critical":
        return Spell(strict.since or sign.times[last], strict)
    return None


def _worded(config: Config, sign: Sign, spell: Spell) -> Ailment:
    words = {**spell.trouble.figures, **sign.params}
    facts = {**words, "kind": sign.kind, "system": "sysinfo", "metric": sign.metric}
    onset = datetime.fromtimestamp(max(spell.onset, 0), timezone.utc)
    words["since"] = (
        f"since {moment(onset, find_zone(config.timezone) if config.timezone else None)}"
    )
    case = find_case(facts)
    assert case, f"the table of diagnoses has no case for {sign.kind}"
    summary, advice = case.summary_for(words) or case.evidence, case.advice_for(facts, words)
    return Ailment(case.diagnosis, spell.trouble.severity, summary, advice, sign.params)
