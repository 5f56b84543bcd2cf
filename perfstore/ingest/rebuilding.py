"""Building the index and the roll-ups afresh, for `perfstore reindex`."""

from __future__ import annotations

import logging
from contextlib import closing
from pathlib import Path

from perfstore.archive import Archive
from perfstore.index import Index
from perfstore.ingest.reconciling import Progress, reconcile
from perfstore.ingest.rolling import Roller
from perfstore.rollups import Rollups, RollupsDamagedError

_log = logging.getLogger(__name__)


def rebuild(
    archive: Archive, index: Index, data: Path, progress: Progress | None = None
) -> dict[int, int]:
    """Returns the segments that are left out, with their numbers of records.

    The days that have records from expired segments keep their roll-ups.
    """
    index.clear()
    last, left_out = reconcile(archive, index, scratch=data, progress=progress)
    with closing(Rollups(data / "rollups", archive.identity)) as rollups:
        roller = Roller(archive, index, rollups, data)

        def roll_up() -> None:
            while roller.step(last, left_out) is not None:
                rollups.tidy(in_backlog=True)

        try:
            position = rollups.position()
            if position.through < position.kept_through:  # No half-built day may be kept.
                roll_up()
            roller.reset()
        except RollupsDamagedError as error:
            _log.warning("%s; the old ones are now in %s", error, rollups.set_aside())
        roll_up()
        rollups.tidy()
    return left_out | roller.refused
