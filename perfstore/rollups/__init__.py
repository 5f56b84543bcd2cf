"""Roll-ups: each series' figures by five minutes, hour and day, beside either index."""

from perfstore.index.extract import HOLDING
from perfstore.rollups.kinds import MAX_SERIES
from perfstore.rollups.question import Curve
from perfstore.rollups.rollups import Position, Rollups
from perfstore.rollups.tables import RollupsDamagedError, RollupsUnavailableError
from perfstore.rollups.versions import Version

__all__ = [
    "HOLDING",
    "MAX_SERIES",
    "Curve",
    "Position",
    "Rollups",
    "RollupsDamagedError",
    "RollupsUnavailableError",
    "Version",
]
