"""Unmarked local times, and the hour that comes twice when summer time ends."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone, tzinfo

#: Lines can be this far out of order, because scripts run side by side.
_DISORDER = timedelta(seconds=30)
#: A line this close to the previous one is taken to be in the same pass of the repeated hour.
_STEADY = timedelta(minutes=10)
_HOUR = timedelta(hours=1)


class LocalClock:
    """Converts the local times of one file to UTC, using the lines before each.

    A time in the repeated hour is in the second pass if the clock has been seen to go back, and
    else in the first. But when the file itself was last written in or just after the second pass,
    such times are `in_doubt` until later lines show the clock going back, or fail to.
    """

    def __init__(self, zone: tzinfo, modified: datetime | None, last: datetime | None) -> None:
        self._zone = zone
        self._modified = modified
        #: The latest line's time, in UTC.
        self.last = last
        #: While the pass is in doubt: how much later the second pass is than the first.
        self.in_doubt: timedelta | None = None

    def place(self, local: datetime) -> tuple[datetime, timedelta | None]:
        """The time in UTC and, if this ends a doubt, what to add to the times that were in it."""
        first, second = _both_readings(local, self._zone)
        if first >= second:
            correction = self.resolve_doubt()
            self.last = first
            return first, correction
        last, doubted = self.last, self.in_doubt is not None
        went_back = last is not None and first + _DISORDER < last < second + _HOUR
        steady = last is not None and not doubted and abs(first - last) <= _STEADY
        fits = self._modified is not None and -_DISORDER <= self._modified - second <= _HOUR
        keeps_doubt = fits and not went_back and not steady
        self.last = second if went_back else first
        self.in_doubt = second - first if keeps_doubt else None
        return self.last, timedelta(0) if doubted and not keeps_doubt else None

    def resolve_doubt(self) -> timedelta | None:
        """Put the times still in doubt in the second pass, as the file's own time suggests."""
        correction, self.in_doubt = self.in_doubt, None
        if correction and self.last:
            self.last += correction
        return correction


def _both_readings(local: datetime, zone: tzinfo) -> tuple[datetime, datetime]:
    first, second = local.replace(tzinfo=zone), local.replace(tzinfo=zone, fold=1)
    return first.astimezone(timezone.utc), second.astimezone(timezone.utc)
