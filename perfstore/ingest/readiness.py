"""Whether queries can use the roll-ups, and what is done when they cannot."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from perfstore.ingest.rolling import Roller
from perfstore.rollups import Rollups, RollupsDamagedError, RollupsUnavailableError

_log = logging.getLogger(__name__)


class Readiness:
    def __init__(self, rollups: Rollups, roller: Roller, closing: threading.Event) -> None:
        #: For each host, the records that were past the limit of series.
        self.crowded: dict[str, int] = {}
        #: Why the roll-ups cannot be used, if that is so.
        self.failure = ""
        #: Clear it to have `check` compare the roll-ups with the archive again.
        self.is_compared = False
        self._rollups = rollups
        self._roller = roller
        self._closing = closing
        self._share_built: float | None = None

    @property
    def building(self) -> float | None:
        """The share of the roll-ups that is built, or `None` if queries can use them."""
        return (self._share_built or 0.0) if self.failure else self._share_built

    def check(self) -> bool:
        """Whether the roll-ups are near enough to the archive to wait for."""
        if not self.is_compared:
            self._roller.check()
            self.crowded = self._rollups.crowded()
            self.is_compared = True
        self._share_built = share = self._roller.share_built()
        return share is None

    def note_step(self) -> None:
        self.crowded = self._rollups.crowded()
        if self._share_built is not None:
            self._share_built = self._roller.share_built()

    @contextmanager
    def noting_failures(self) -> Iterator[None]:
        """An error of the roll-ups ends this block, and is not raised further."""
        try:
            yield
        except RollupsDamagedError as error:
            self.discard(error)
        except RollupsUnavailableError as error:
            self.note_failure(error)

    def note_failure(self, error: RollupsUnavailableError) -> None:
        """Send queries to the index until the roll-ups work again."""
        if str(error) != self.failure and not self._closing.is_set():
            _log.warning("answers come from the records, because %s", error)
        self.failure = str(error)

    def discard(self, cause: RollupsDamagedError) -> None:
        self._share_built = 0.0
        with suppress(RollupsUnavailableError):
            aside = self._rollups.set_aside()
            _log.warning("%s; they are built again, and the old ones are now in %s", cause, aside)
