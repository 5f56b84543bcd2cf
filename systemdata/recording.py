"""Taking one whole sample, and writing it as records."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timezone

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, describe
from perflog.internal.files.append import write_records
from perflog.internal.files.directory import prepare_directory, read_version, write_version
from perflog.internal.records.record import Record
from systemdata.journal import journal_of
from systemdata.probe import MORE, DeadlineError, Probe, ProbeError
from systemdata.probes import all_probes
from systemdata.sampler import ProbeResult, Sampler
from systemdata.state import DirectoryState, HeldState, state_in


def take_sample(
    config: Config,
    probes: Iterable[Probe] | None = None,
    then: Callable[[ProbeResult], None] = lambda result: None,
) -> list[ProbeResult]:
    """Run the probes and append their records. With the switch off, do nothing.

    `then` is called with the result of each `records_once` probe, before its next run can start.
    """
    if not config.enabled:
        return []
    chosen = all_probes(config) if probes is None else list(probes)
    results: list[ProbeResult] = []
    try:
        prepare_directory(config)
        with state_in(config.directory) as state:
            if others := [probe for probe in chosen if not probe.records_once]:
                results += _record(config, Sampler(config, others, state).sample(), state)
            for probe in chosen:
                if probe.journaled:
                    results += _record(config, [_record_in_journal(config, probe, state)], state)
                elif probe.records_once:
                    results += _record_in_turn(config, probe, state, then)
    except OSError as error:
        raise PerflogError(f"cannot write {describe(error)}") from error
    return results


def records_of(config: Config, results: Sequence[ProbeResult]) -> list[Record]:
    """Each probe's values, and then its `probetiming`, by default at the time when it ended."""
    version = _measured_version(results) or read_version(config.directory)
    return [
        Record(
            *(value.time or result.time, config.hostname, version, value.system, value.subsystem),
            *(None, value.metric, value.params, value.value, value.unit),
        )
        for result in results
        for value in (*result.values, result.timing)
    ]


def _record(config: Config, results: list[ProbeResult], state: DirectoryState) -> list[ProbeResult]:
    write_records(config, records_of(config, results))
    state.commit()
    if version := _measured_version(results):
        write_version(config.directory, version)
    return results


def _record_in_turn(
    config: Config, probe: Probe, state: DirectoryState, then: Callable[[ProbeResult], None]
) -> list[ProbeResult]:
    """Run and record one probe under a second lock, which lasts until its records are written."""
    try:
        with state.claim(f"recording-{probe.key}", time.monotonic() + probe.timeout):
            results = _record(config, Sampler(config, [probe], state).sample(), state)
            then(*results)
            return results
    except DeadlineError as error:
        return _record(config, [_not_run(probe, "timeout", str(error), probe.timeout)], state)


def _record_in_journal(config: Config, probe: Probe, locks: DirectoryState) -> ProbeResult:
    """Run one probe, and again while it has a backlog and time. The result holds no values."""
    started = time.monotonic()
    try:
        with journal_of(config, probe.name, started + probe.timeout) as journal:
            while True:
                state = HeldState(locks, journal.state)
                (result,) = Sampler(config, [probe], state).sample()
                if result.status == "ok":
                    journal.commit(state.content, records_of(config, [result])[:-1])
                seconds = time.monotonic() - started
                if result.status != "ok" or not journal.state.get(MORE) or seconds > probe.timeout:
                    return replace(result, values=(), seconds=seconds)
    except DeadlineError as error:
        return _not_run(probe, "timeout", str(error), probe.timeout)
    except (ProbeError, PerflogError, OSError) as error:
        return _not_run(probe, "failed", describe(error), time.monotonic() - started)


def _not_run(probe: Probe, status: str, reason: str, seconds: float) -> ProbeResult:
    now = datetime.now(timezone.utc)
    return ProbeResult(probe.name, probe.path, status, reason, (), seconds, now)


def _measured_version(results: Sequence[ProbeResult]) -> str | None:
    values = (value for result in results for value in result.values)
    return next((f"ARC {v.params['version']}" for v in values if v.metric == "arcversion"), None)
