"""Histories in memory, so that the detector can be tested without a store."""

from datetime import UTC, datetime, timedelta

import numpy as np

from perflog.internal.records.metrics import has_failed
from perfstore.findings.detector import judge
from perfstore.findings.history import History, Series

HOUR, DAY = 12, 288
#: A Monday.
START = datetime(2026, 3, 2, tzinfo=UTC)


class Host:
    """Each method adds a series with seeded noise. An array has a value for every step."""

    def __init__(self, days=14, hour_of_week=0):
        self.steps = np.arange(round(days * DAY))
        in_week = self.steps + hour_of_week * HOUR
        self.hour, self.weekend = in_week % DAY / HOUR, in_week // DAY % 7 >= 5
        self.start = START + timedelta(hours=hour_of_week)
        self.end = self.start + timedelta(days)
        self.series, self.upgrades = [], []
        self.chance = np.random.default_rng(0)
        self.sample("loadavg", 2, "count", period="1m")

    def ago(self, hours):
        return self.end - timedelta(hours=hours)

    def step(self, factor, hours_ago, hours=np.inf, otherwise=1):
        onset = len(self.steps) - hours_ago * HOUR
        return np.where(
            (self.steps >= onset) & (self.steps < onset + hours * HOUR), factor, otherwise
        )

    def timing(
        self, metric, seconds, count=2, system="arex", unit="s", noise=0.2, tail=1.5, **params
    ):
        count = np.broadcast_to(count, len(self.steps)).astype(float)
        p50 = seconds * self.chance.lognormal(0, noise, len(self.steps))
        failed = count if has_failed(metric, params) else None
        every = Series(system, metric, unit, params, self.steps, count, p50, p50 * tail, failed)
        self.series.append(every.only(count > 0))

    def sample(self, metric, level, unit, noise=0.05, **params):
        self.timing(metric, level, 1, "sysinfo", unit, noise, **params)

    def history(self):
        samples = [each for each in self.series if each.unit != "s"]
        grid = "ce.example", int(self.start.timestamp()), 300, len(self.steps)
        return History(*grid, self.series, self.series, lambda: samples, self.upgrades)

    def verdict(self, hours=24):
        history = self.history()
        return judge(history, 0).verdict(history.host, self.ago(hours), self.end)

    def findings(self, hours=24):
        return self.verdict(hours).findings
