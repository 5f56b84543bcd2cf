"""Live metrics from systemdata's probes, none of which can hold up another."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable
from typing import Any

from perflog.internal.config.load import Config
from systemdata.probe import Probe
from systemdata.sampler import ProbeResult, Sampler

_MAX_INSTANCES = 1000


class Measurement:
    """One run of a probe, in the background."""

    def __init__(self, probe: Probe, sampler: Sampler, on_done: Callable[[], None]) -> None:
        self.probe = probe
        self.outcome: ProbeResult | None = None

        def run() -> None:
            (self.outcome,) = sampler.sample()
            on_done()

        threading.Thread(target=run, name=f"measuring {probe.key}", daemon=True).start()


class Instruments:
    """Starts probes, but never one that is still running."""

    def __init__(
        self, config: Config, probes: Iterable[Probe], on_done: Callable[[], None]
    ) -> None:
        # A journaled probe tells of past events, such as ended jobs, and has no current value.
        live = [probe for probe in probes if not probe.journaled]
        self._samplers = [(probe, Sampler(config, [probe])) for probe in live]
        self._on_done = on_done
        self._latest: dict[int, Measurement] = {}

    def measure(self, metrics: Iterable[str]) -> dict[str, list[Measurement]]:
        """What each metric will be read from. A probe runs once, however many it gives."""
        sources: dict[str, list[Measurement]] = {metric: [] for metric in metrics}
        for index, (probe, sampler) in enumerate(self._samplers):
            if given := sources.keys() & probe.metrics:
                if index not in self._latest or self._latest[index].outcome is not None:
                    self._latest[index] = Measurement(probe, sampler, self._on_done)
                for metric in given:
                    sources[metric].append(self._latest[index])
        return sources


def reading(metric: str, measurements: Iterable[Measurement]) -> dict[str, Any]:
    """The metric's entry in a push, from whichever of its probes have answered."""
    values, failures, is_supported = [], [], False
    for measurement in measurements:
        outcome = measurement.outcome
        if outcome is None or outcome.status in ("failed", "timeout"):
            reason = outcome.reason if outcome else "no answer yet"
            failures.append(f"{measurement.probe.key}: {reason}")
        if outcome is not None:
            is_supported = is_supported or outcome.status == "ok"
            values += [v for v in outcome.values if v.metric == metric and math.isfinite(v.value)]
    if len(values) > _MAX_INSTANCES:
        failures.insert(0, f"only {_MAX_INSTANCES} of {len(values)} instances are sent")
    error = "; ".join(failures) or None
    if not values and (error or not is_supported):
        return {"status": "error" if error else "unsupported", "error": error}
    return {
        "status": "ok",
        "unit": values[0].unit if values else None,
        "instances": [{"params": v.params, "value": v.value} for v in values[:_MAX_INSTANCES]],
        "error": error,
    }
