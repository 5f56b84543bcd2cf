"""The whole sample that cron would otherwise take."""

from __future__ import annotations

import time

from perflog.internal.config.load import Config
from perforator.agent.worker import Worker
from systemdata.recording import take_sample


class Sampling(Worker):
    job = "sampling"

    def __init__(self, config: Config, period: float) -> None:
        super().__init__(config)
        self._period = period
        # A sample is too much work to repeat every few seconds on a full disk.
        self.first_pause = self.longest_pause = period

    def step(self) -> float:
        due = time.monotonic() + self._period
        take_sample(self._config)
        return max(0, due - time.monotonic())
