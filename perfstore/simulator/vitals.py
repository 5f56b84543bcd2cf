"""The samples that show a simulated host's vital signs. A scenario changes them by their tags."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from perfstore.simulator.element import DAY_MINUTES, Element
from perfstore.simulator.jobs import Floats
from perfstore.simulator.stream import Stream

_WAKEUP_SECONDS = 180
_CAS = 90


def vital_streams(element: Element, times: Floats, others: Sequence[Stream]) -> Iterator[Stream]:
    """`times` are those of the samples, and `others` the samples that these must agree with."""
    # With numbers of their own, these leave the host's other series as they are.
    chance = np.random.default_rng(int(others[0].values.sum() * 1000) % 2**32)
    at = ((times - element.start) // 60).astype(int)

    def stream(metric: str, unit: str, values: Floats | float, **params: str) -> Stream:
        return Stream("sysinfo", metric, params, unit, times, np.zeros(len(at)) + values)

    def noisy(seconds: float, tag: str) -> Floats:
        usual = seconds * chance.lognormal(0, 0.2, len(at))
        return np.asarray(np.minimum(usual * element.scale[tag][at], 10))

    is_down = element.failing["arex"] > 0
    last_ran = element.start + 60 * np.maximum.accumulate(np.where(is_down, 0, element.minutes))
    beat = last_ran[at] - (last_ran[at] + chance.uniform(0, _WAKEUP_SECONDS)) % _WAKEUP_SECONDS
    yield stream("arexheartbeat", "s", np.round(times - beat, 3))
    yield stream("wakeupperiod", "s", _WAKEUP_SECONDS)
    yield stream("arexprocess", "count", 1.0 - is_down[at], state="running")
    yield stream("arexprocess", "count", 0, state="suspended")

    hangs = element.failing["webservice"][at] > 0
    yield stream("wsanswered", "count", 1.0 - hangs)
    yield stream("wslatency", "s", np.where(hangs, 9, noisy(0.012, "webservice")))

    first = {each.metric: each for each in reversed(others)}
    free = first["diskfree"]
    yield replace(free, metric="diskused", values=1.5 * free.values.max() - free.values)
    yield stream("fslatency", "s", noisy(0.0004, "fslatency"), **free.params)
    yield stream("memtotal", "B", 2 ** np.ceil(np.log2(first["memavailable"].values.max())))

    used: Floats = np.sum([each.values for each in others if each.metric == "cpuusage"], axis=0)
    yield stream("cpuusage", "ratio", (1 - used).clip(0).round(4), mode="idle")

    end = element.start + 60 * len(element.minutes)
    expiry = element.expiry or end + 60 * DAY_MINUTES * chance.uniform(40, 360)
    path = "/etc/grid-security/hostcert.pem"
    yield stream("certlifetime", "s", np.round(expiry - times), path=path)
    expired = np.round(_CAS * element.failing["crls"][at])
    for state, count in (
        ("valid", _CAS - expired),
        ("expiring", 0 * expired),
        ("expired", expired),
    ):
        yield stream("crls", "count", count, state=state)

    offset = element.clock_offset[at]
    yield stream("clockoffset", "s", offset).only((offset != 0) & (np.arange(len(at)) % 3 == 0))
    for minute, params in element.changes:
        when = np.array([element.start + 60.0 * minute])
        yield Stream("sysinfo", "hostchange", params, "count", when, np.ones(1))
