"""A segment that answers lack, because it is damaged or cannot be indexed."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import NamedTuple

#: A transfer's size is part of the derived metrics up to this long after its record.
_REACH = timedelta(days=1)


class Loss(NamedTuple):
    host: str
    records: int
    #: The time of its latest record, if that is known.
    last: datetime | None

    def bears_on(self, since: datetime | None) -> bool:
        """Whether the answer for a period that starts at `since` may be different without it."""
        return since is None or self.last is None or self.last + _REACH >= since
