"""Removing old packs, without trusting any one clock.

A pack is old when the store's clock says so, and either the hosts' clocks or the time that this
process has run bear that out. So a store whose clock jumps erases nothing.
"""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain, groupby, takewhile

from perflog.internal.files.durable import TEMPORARY_SUFFIX, sync_directory
from perfstore.archive.catalogue import Catalogue, PackState
from perfstore.archive.directory import DataDirectory
from perfstore.archive.ends import Ends
from perfstore.archive.packs import Damaged
from perfstore.archive.recovery import recover
from perfstore.archive.segment import time_of

_log = logging.getLogger(__name__)

#: The ends of files are kept for this many days of removed uploads.
REMEMBERED_DAYS = 90

#: The store's clock is believed for this long past what is borne out.
_SLACK = timedelta(hours=1)
_DAY = timedelta(days=1)


class PackExpiry:
    def __init__(self, directory: DataDirectory, catalogue: Catalogue) -> None:
        self._directory = directory
        self._catalogue = catalogue
        #: The newest sequence number, and the monotonic time at which it was first seen.
        self._idle_since = catalogue.newest(), time.monotonic()

    def trusted_time(self, now: datetime) -> datetime:
        """`now`, or an earlier time if nothing bears out that it is that late."""
        return min(now, self._hosts_now(now) + self._idle() + _SLACK)

    def expire(self, now: datetime, keep: timedelta, through: int) -> None:
        """Remove the packs whose segments were all received over `keep` ago, up to `through`."""
        for state in takewhile(lambda state: state.newest <= through, self._due(now, keep)):
            with self._directory.locked():
                recover(self._directory, self._catalogue)
                if self._catalogue.pack(state.number) != state:  # It has just grown, or gone.
                    break
                self._catalogue.expire(state)
        expired = self._catalogue.packs(expired=True)
        for state in expired:
            self._keep_only_ends(state)
        days = [list(packs) for _, packs in groupby(expired, lambda state: state.day)]
        for state in chain(*days[:-REMEMBERED_DAYS]):
            self._forget(state)

    def _due(self, now: datetime, keep: timedelta) -> list[PackState]:
        """The oldest packs, as far as they are old enough."""
        packs = self._catalogue.packs(expired=False)
        hosts_now, idle = self._hosts_now(now), self._idle()
        due = 0
        for count, state in enumerate(packs, 1):
            # Uploads to a store whose clock was behind are dated by their records.
            received = time_of(state.received)
            written = max(received, self._catalogue.hosts_time(state) or received)
            age, borne_out = now - written, max(timedelta(), hosts_now - written) + idle + _SLACK
            if min(age, borne_out) > keep:
                due = count
            elif age >= timedelta():  # A pack from the future goes with the next that is due.
                if age > keep + _DAY:
                    _log.warning(
                        "retention waits: the store's clock says %s, but the latest uploads are "
                        "from %s; correct the clock if it is wrong",
                        *(f"{each:%Y-%m-%d %H:%M} UTC" for each in (now, hosts_now)),
                    )
                break
        return packs[:due]

    def _hosts_now(self, now: datetime) -> datetime:
        """The time by the hosts that uploaded last."""
        last = self._catalogue.last_pack()
        if last is None or not last.newest:
            return now
        return self._catalogue.hosts_time(last) or time_of(last.received)

    def _idle(self) -> timedelta:
        """For how long this process has seen no upload."""
        if (newest := self._catalogue.newest()) != self._idle_since[0]:
            self._idle_since = newest, time.monotonic()
        return timedelta(seconds=time.monotonic() - self._idle_since[1])

    def _keep_only_ends(self, state: PackState) -> None:
        pack = self._directory.pack(state.number)
        if pack.ends.exists() and not pack.path.exists():
            return
        files = {}
        # No one appends to an expired pack, so uploads need not wait while it is read.
        with suppress(FileNotFoundError):
            files = {entry.upload.file: entry.upload.file_end for entry in pack.entries()}
        with self._directory.locked():
            for leftover in pack.path.parent.glob(f".{pack.path.stem}.*{TEMPORARY_SUFFIX}"):
                leftover.unlink()
            if not pack.ends.exists():
                Ends(state.newest, state.received, files).write(pack.ends)
            listed = self._directory.manifest.sizes()
            self._directory.manifest.replace(listed | {pack.number: 0})
            pack.path.unlink(missing_ok=True)
            sync_directory(pack.path.parent)
        _log.info("retention removed %s", pack.path)

    def _forget(self, state: PackState) -> None:
        pack, files = self._directory.pack(state.number), {}
        with suppress(FileNotFoundError, Damaged):
            files = Ends.read(pack.ends).files
        with self._directory.locked():
            listed = self._directory.manifest.sizes().items()
            self._directory.manifest.replace({n: size for n, size in listed if n > pack.number})
            self._catalogue.forget(pack.number, files)
            pack.ends.unlink(missing_ok=True)
