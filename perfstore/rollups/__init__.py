"""Roll-ups: each series' figures by five minutes, hour and day, beside either index.

A question about a month would have to read millions of records. The roll-ups answer it from a few
thousand figures that add up exactly, so that it makes no difference in which order records arrive.

kind    What a series is apart from its host: its names, unit and holding parameters (kinds.py).
family  The kinds of one metric.
slot    Five minutes, which is the unit of time here.
cell    The count, sum, maximum and histogram of a series in a slot, an hour or a day (cells.py).
block   One host's cells of one family for a day or 16 days, compressed (blocks.py).

The way of a record:

1. The index groups some segments' records by series and day, as an extract.
2. adding.py shares that out among the hosts, and series.py holds each to its limit.
3. writing.py appends the new five-minute cells to the table `fresh`. That is one row, however many
   blocks they belong to. The same transaction notes the segments as done, so none counts twice.
4. When a host has enough fresh cells, they are merged into its blocks at all three resolutions.
5. reading.py covers a question's period with the coarsest blocks that fit, and adds the fresh
   cells.
6. retention.py later downsamples a day to hours, and may remove it.

Three smaller things are kept in the same file, since they too are made once for each segment:
transfers (transfers.py), each host's ARC versions (versions.py), and job ids (jobs.py).
formats.py describes the tables.
"""

from perfstore.index.extract import HOLDING
from perfstore.rollups.damage import RollupsDamagedError
from perfstore.rollups.question import Curve
from perfstore.rollups.rollups import Position, Rollups
from perfstore.rollups.series import MAX_SERIES, Crowding
from perfstore.rollups.tables import RollupsUnavailableError
from perfstore.rollups.versions import Version

__all__ = [
    "HOLDING",
    "MAX_SERIES",
    "Crowding",
    "Curve",
    "Position",
    "Rollups",
    "RollupsDamagedError",
    "RollupsUnavailableError",
    "Version",
]
