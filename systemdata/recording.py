"""One whole sample, as records."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from perflog._config import Config
from perflog._directory import prepare_directory, read_version, write_version
from perflog._errors import PerflogError, describe
from perflog._record import Record
from perflog._writer import write_records
from systemdata.memory import memory_in
from systemdata.probe import Probe
from systemdata.sampler import Outcome, Sampler


def take_sample(config: Config, probes: Iterable[Probe] | None = None) -> list[Outcome]:
    """Run the probes and append their records. With the switch off, do nothing."""
    if not config.enabled:
        return []
    try:
        prepare_directory(config)
        with memory_in(config.directory) as memory:
            outcomes = Sampler(config, probes, memory).sample()
            write_records(config, records_of(config, outcomes))
            memory.commit()
        if version := _measured_version(outcomes):
            write_version(config.directory, version)
    except OSError as error:
        raise PerflogError(f"cannot write {describe(error)}") from error
    return outcomes


def records_of(config: Config, outcomes: Sequence[Outcome]) -> list[Record]:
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


def _measured_version(outcomes: Sequence[Outcome]) -> str | None:
    values = (value for outcome in outcomes for value in outcome.values)
    return next((f"ARC {v.params['version']}" for v in values if v.metric == "arcversion"), None)
