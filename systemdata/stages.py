"""Dividing a job's time into stages, from its events in the accounting database."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timezone, tzinfo
from typing import NamedTuple

#: The stage that each state begins. CANCELING begins none, so it counts in the stage before it.
#: After FINISHED, a job that is resumed waits as an accepted one does.
_STAGE_OF = {
    "ACCEPTED": "accepted",
    "PREPARING": "stagein",
    "SUBMIT": "submit",
    "INLRMS": "batch",
    "FINISHING": "stageout",
    "FINISHED": "accepted",
}
_AFTER_RUN = ("LRMSEND", "FINISHING", "FINISHED")
_ORDER = ("ACCEPTED", "PREPARING", "SUBMIT", "INLRMS", "LRMSSTART", *_AFTER_RUN)
# Times are in whole seconds and come from two hosts, so a job can seem to start this much before
# it was queued, or to end this much after A-REX noticed.
_SLACK_SECONDS = 2
_MAX_UTC_OFFSET = 15 * 3600


class Stage(NamedTuple):
    name: str
    start: int
    end: int


def stages_of(
    events: Iterable[tuple[str, str]], accepted: int, ended: int, zone: tzinfo | None = None
) -> list[Stage]:
    """Stages that follow each other without a gap from `accepted` to `ended`, in Unix time.

    The events' times are local and unmarked. `zone` is A-REX's, by default this host's.
    """
    timed = _in_unix_time(_in_order(events), accepted, ended, zone)
    starts = [("accepted", accepted)]
    for key, time in timed:
        if key in _STAGE_OF and _STAGE_OF[key] != starts[-1][0]:
            # A clock that was set back must not make a stage negative.
            starts.append((_STAGE_OF[key], min(max(time, starts[-1][1]), ended)))
    if len(starts) > 1 and starts[-1] == ("accepted", ended):  # The job's last FINISHED.
        starts.pop()
    ends = [*(start for _, start in starts[1:]), ended]
    stages = (Stage(name, start, end) for (name, start), end in zip(starts, ends))
    return [part for stage in stages for part in _divided(stage, timed)]


def ends_of(
    events: Iterable[tuple[str, str]], accepted: int, ended: int, zone: tzinfo | None = None
) -> list[int]:
    """The Unix times at which the job ended. There are several if it was resumed."""
    timed = _in_unix_time(_in_order(events), accepted, ended, zone)
    return [time for key, time in timed if key == "FINISHED"]


def _divided(stage: Stage, timed: list[tuple[str, int]]) -> list[Stage]:
    """Divide the time in the batch system in three, if that system's own times fit within it."""
    first, last = stage.start - _SLACK_SECONDS, stage.end + _SLACK_SECONDS
    started, stopped = (
        [time for key, time in timed if key == wanted and first <= time <= last]
        for wanted in ("LRMSSTART", "LRMSEND")
    )
    if stage.name != "batch" or not started or not stopped or started[-1] > stopped[-1]:
        return [stage]
    start, stop = (min(max(times[-1], stage.start), stage.end) for times in (started, stopped))
    return [
        Stage("queue", stage.start, start),
        Stage("run", start, stop),
        Stage("notice", stop, stage.end),
    ]


def _in_order(events: Iterable[tuple[str, str]]) -> list[tuple[str, int]]:
    """The events that matter, each with its local time read as if it were UTC."""
    found = []
    for key, text in events:
        if key in _ORDER:
            with suppress(ValueError):
                local = datetime.fromisoformat(text).replace(tzinfo=timezone.utc)
                found.append((key, int(local.timestamp())))
    found.sort(key=lambda event: _ORDER.index(event[0]))
    # Local times go backwards when summer time ends, so they decide only where a state repeats.
    if len(dict(found)) < len(found):
        found.sort(key=lambda event: event[1])
    return found


def _in_unix_time(
    events: list[tuple[str, int]], accepted: int, ended: int, zone: tzinfo | None
) -> list[tuple[str, int]]:
    """A job's first and last events are known in both kinds of time, which gives its UTC offsets.

    The zone is needed only for a job that saw the offset change. In the hour that comes twice, a
    time can have two readings that fit. The choice then puts the extra hour into the job's run.
    """
    first = next((local for key, local in events if key == "ACCEPTED"), None)
    last = next((local for key, local in reversed(events) if key == "FINISHED"), None)
    offsets = {_offset_at(accepted, first, zone), _offset_at(ended, last, zone)}

    def readings(local: int, earliest: int, latest: int) -> list[int]:
        times = sorted(local - offset for offset in offsets)
        fitting = [time for time in times if earliest <= time <= latest] or times[:1]
        if len(fitting) > 1:
            return [time for time in fitting if time + _zone_offset(time, zone) == local] or fitting
        return fitting

    # Events up to the job's run take their earliest reading, and those after it their latest.
    turn = next((n for n, (key, _) in enumerate(events) if key in _AFTER_RUN), len(events))
    early, earliest = [], accepted
    for key, local in events[:turn]:
        early.append((key, readings(local, earliest - _SLACK_SECONDS, ended)[0]))
        if key in _STAGE_OF:
            earliest = early[-1][1]
    late, latest = [], ended
    for key, local in reversed(events[turn:]):
        late.append((key, readings(local, accepted, latest + _SLACK_SECONDS)[-1]))
        latest = late[-1][1]
    return early + late[::-1]


def _offset_at(unix_time: int, local: int | None, zone: tzinfo | None) -> int:
    """The UTC offset that one event shows, to a quarter of an hour, or else the zone's."""
    if local is not None and abs(local - unix_time) <= _MAX_UTC_OFFSET:
        offset = round((local - unix_time) / 900) * 900
        if abs(local - unix_time - offset) <= _SLACK_SECONDS:
            return offset
    return _zone_offset(unix_time, zone)


def _zone_offset(unix_time: int, zone: tzinfo | None) -> int:
    offset = datetime.fromtimestamp(unix_time, timezone.utc).astimezone(zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0
