"""Runs probes, each in a thread of its own and against its deadline."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone

from perflog.internal.config.load import Config
from perflog.internal.errors import describe
from systemdata.probe import Context, DeadlineError, NoDataError, Probe, ProbeError, Value
from systemdata.probes import all_probes
from systemdata.state import ProcessState, State

# Probes take turns, because threads that share the interpreter slow each other down and would
# measure each other. A slow one keeps the next waiting for no longer than this.
_TURN_SECONDS = 1.0
# After its deadline, a probe has this long to kill its command and say what it was waiting for.
_GRACE_SECONDS = 0.5
_MAX_REASON = 200


@dataclass(frozen=True)
class ProbeResult:
    """How one run of one probe went."""

    probe: str
    path: str | None
    #: `ok`, `nodata`, `failed` or `timeout`.
    status: str
    #: The cause of any status but `ok`.
    reason: str | None
    values: tuple[Value, ...]
    seconds: float
    time: datetime

    @property
    def timing(self) -> Value:
        """The `probetiming` value, which says how long the run took and how it ended."""
        params = {"probe": self.probe, "status": self.status}
        if self.path:
            params["path"] = self.path
        if self.reason:
            params["reason"] = self.reason
        return Value("probetiming", self.seconds, "s", params)


class Sampler:
    """Samples this host as often as it is asked to, from any thread. It writes no record."""

    def __init__(
        self,
        config: Config,
        probes: Iterable[Probe] | None = None,
        state: State | None = None,
    ) -> None:
        self._config = config
        self._probes = all_probes(config) if probes is None else list(probes)
        self._state = state or ProcessState()

    def sample(self) -> list[ProbeResult]:
        runs = []
        for probe in self._probes:
            runs.append(_Run(probe, self._config, self._state))
            runs[-1].wait(_TURN_SECONDS)
        return [run.result() for run in runs]


class _Run:
    """One probe, running."""

    def __init__(self, probe: Probe, config: Config, state: State) -> None:
        self._probe, self._config, self._state = probe, config, state
        self._started = time.monotonic()
        self._deadline = self._started + probe.timeout
        self._values: list[Value] = []
        self._ended: ProbeResult | None = None
        # The thread is a daemon, because one that waits on a dead mount never returns.
        self._thread = threading.Thread(target=self._run, name=f"probe {probe.key}", daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> None:
        self._thread.join(min(seconds, self._deadline + _GRACE_SECONDS - time.monotonic()))

    def result(self) -> ProbeResult:
        self.wait(self._probe.timeout + _GRACE_SECONDS)
        return self._ended or self._conclude("timeout")

    def _run(self) -> None:
        try:
            self._measure()
        except NoDataError as error:
            self._ended = self._conclude("nodata", str(error))
        except DeadlineError as error:
            self._ended = self._conclude("timeout", str(error))
        except (ProbeError, OSError) as error:
            self._ended = self._conclude("failed", describe(error))
        except Exception as error:  # A fault in one probe must not cost the others' values.
            self._ended = self._conclude("failed", f"{type(error).__name__}: {error}")
        else:
            self._ended = self._conclude("ok")

    def _measure(self) -> None:
        with self._state.claim(self._probe.key, self._deadline) as remembered:
            context = Context(self._config, self._deadline, copy.deepcopy(remembered))
            for value in self._probe.measure(context):
                self._values.append(value)
            # Values that come too late are not recorded, so they must not be remembered.
            context.time_left()
            if context.state != remembered:
                self._state.save(self._probe.key, context.state)

    def _conclude(self, status: str, reason: str = "") -> ProbeResult:
        values, seconds = tuple(self._values), time.monotonic() - self._started
        if status == "timeout":
            reason = reason or f"no answer in {self._probe.timeout:g} s"
            if self._probe.on_timeout and not values:
                values = tuple(self._probe.on_timeout(seconds))
        return ProbeResult(
            self._probe.name,
            self._probe.path,
            status,
            reason[:_MAX_REASON] or None,
            values,
            seconds,
            datetime.now(timezone.utc),
        )
