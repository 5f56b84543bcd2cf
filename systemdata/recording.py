"""One whole sample, as records."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timezone

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, describe
from perflog.internal.files.append import write_records
from perflog.internal.files.directory import prepare_directory, read_version, write_version
from perflog.internal.records.record import Record
from systemdata.probe import DeadlineError, Probe
from systemdata.probes import all_probes
from systemdata.sampler import ProbeResult, Sampler
from systemdata.state import DirectoryMemory, memory_in


def take_sample(
    config: Config,
    probes: Iterable[Probe] | None = None,
    then: Callable[[ProbeResult], None] = lambda outcome: None,
) -> list[ProbeResult]:
    """Run the probes and append their records. With the switch off, do nothing.

    `then` is given the outcome of each probe that records once, before its next run can start.
    """
    if not config.enabled:
        return []
    chosen = all_probes(config) if probes is None else list(probes)
    outcomes: list[ProbeResult] = []
    try:
        prepare_directory(config)
        with memory_in(config.directory) as memory:
            if others := [probe for probe in chosen if not probe.records_once]:
                outcomes += _record(config, Sampler(config, others, memory).sample(), memory)
            for probe in chosen:
                if probe.records_once:
                    outcomes += _record_in_turn(config, probe, memory, then)
    except OSError as error:
        raise PerflogError(f"cannot write {describe(error)}") from error
    return outcomes


def records_of(config: Config, outcomes: Sequence[ProbeResult]) -> list[Record]:
    """Each probe's values, and then its `probetiming`, stamped with the time at which it ended."""
    version = _measured_version(outcomes) or read_version(config.directory)
    return [
        Record(
            *(outcome.time, config.hostname, version, value.system, "systemdata", None),
            *(value.metric, value.params, value.value, value.unit),
        )
        for outcome in outcomes
        for value in (*outcome.values, outcome.timing)
    ]


def _record(
    config: Config, outcomes: list[ProbeResult], memory: DirectoryMemory
) -> list[ProbeResult]:
    write_records(config, records_of(config, outcomes))
    memory.commit()
    if version := _measured_version(outcomes):
        write_version(config.directory, version)
    return outcomes


def _record_in_turn(
    config: Config, probe: Probe, memory: DirectoryMemory, then: Callable[[ProbeResult], None]
) -> list[ProbeResult]:
    """Under a second lock, because the probe's own ends before its records are written."""
    try:
        with memory.claim(f"recording-{probe.key}", time.monotonic() + probe.timeout):
            outcomes = _record(config, Sampler(config, [probe], memory).sample(), memory)
            then(*outcomes)
            return outcomes
    except DeadlineError as error:
        now = datetime.now(timezone.utc)
        missed = ProbeResult(probe.name, probe.path, "timeout", str(error), (), probe.timeout, now)
        return _record(config, [missed], memory)


def _measured_version(outcomes: Sequence[ProbeResult]) -> str | None:
    values = (value for outcome in outcomes for value in outcome.values)
    return next((f"ARC {v.params['version']}" for v in values if v.metric == "arcversion"), None)
