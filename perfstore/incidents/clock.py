"""How far a host's clock is from the store's. A wrong clock must not hide what the host records."""

from __future__ import annotations

from datetime import timedelta
from typing import NamedTuple

import numpy as np

from perflog.internal.query.algebra import is_
from perfstore.findings.arrays import Floats
from perfstore.findings.history import HOUR, MINUTE, History, Series, time_of
from perfstore.findings.reading import STEP
from perfstore.incidents.record import Progress
from perfstore.index import Selection
from perfstore.store import Store

#: A record may be this far in the future, since a host's clock can be a little ahead.
AHEAD_SECONDS = 10 * MINUTE
#: Records take up to this long to be rotated and published.
_MAX_LAG_SECONDS = 45 * MINUTE
#: A measured offset holds for uploads until this long after it, as it is measured with each.
_FRESH_SECONDS = HOUR
_METRIC = "clockoffset"
_STEP = timedelta(seconds=STEP)


class Clock(NamedTuple):
    """The host's clock less the store's, in seconds."""

    offset: float
    #: What is known of it: the times on the host's clock, and the offset at each.
    times: Floats
    offsets: Floats

    def series(self, history: History) -> list[Series]:
        """The offsets as a series of the history. One just outside counts for the nearest step."""
        # Once a clock has been set back, its old offset must not come round again as the latest.
        times = np.minimum.accumulate(self.times[::-1])[::-1]
        steps = ((times - history.start) // history.step).clip(0, history.size - 1)
        known = (times > history.start - _FRESH_SECONDS) & (times < history.end + _FRESH_SECONDS)
        at, places = np.unique(steps[known][::-1].astype(np.int64), return_index=True)
        values = self.offsets[known][::-1][places]
        series = Series("sysinfo", _METRIC, "s", {}, at, np.ones(len(at)), values, values)
        return [series] if len(at) else []


def read_clock(
    store: Store, host: str, progress: Progress, end: int | None, upload: tuple[float, float] | None
) -> Clock:
    """`end` is that of the records judged so far. `upload` is the last one's time and last record.

    `perforator` measures the offset, and stamps it with the store's time. For a host that does
    not, it is estimated from when the records arrive.
    """
    curves = store.curves(Selection(is_("metric", _METRIC), None, None, [host]), (), _STEP)
    offsets = np.nan_to_num(curves[0].sum / curves[0].count) if curves else np.zeros(0)
    offsets = offsets.clip(-1e9, 1e9)
    stamps = curves[0].time.astype(float) if curves else np.zeros(0)
    if not upload or (len(stamps) and stamps[-1] > upload[0] - _FRESH_SECONDS):
        return Clock(float(offsets[-1]) if len(offsets) else 0, stamps + offsets, offsets)
    offset = _estimate(store, host, progress, end, *upload)
    if not (offset or progress.clock_offset):
        return Clock(0, stamps + offsets, offsets)
    times = upload[1] - STEP * np.arange(3.0)[::-1]
    return Clock(offset, np.append(stamps + offsets, times), np.append(offsets, [offset] * 3))


def _estimate(
    store: Store, host: str, progress: Progress, end: int | None, uploaded: float, latest: float
) -> float:
    lead = latest - uploaded
    if lead > AHEAD_SECONDS:
        # One record with a wrong date says nothing of the clock. A run of them does.
        since = max(latest - HOUR, uploaded + AHEAD_SECONDS / 2)
        hour = Selection(None, time_of(since), time_of(latest + 1), [host])
        steps = {time for curve in store.curves(hour, (), _STEP) for time in curve.time}
        return lead if len(steps) >= 3 or progress.clock_offset > 0 else 0
    if lead > -_MAX_LAG_SECONDS:
        return 0
    # Old records may be a backlog, or an import. Only a clock keeps pace with the store's.
    waited, gained = uploaded - progress.uploaded, latest - (end or 0)
    if progress.uploaded and end and STEP <= waited <= 2 * HOUR and 0.5 <= gained / waited <= 2:
        return lead
    return min(progress.clock_offset, 0)
