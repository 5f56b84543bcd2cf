"""What waits to be published, found without changing anything."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perflog.internal.config.load import Config
from perforator.ledger import Ledger
from perforator.logrotate import leftovers
from perforator.rotation import live_files, regular_files
from perforator.spool import Spool, UnsendableError, names_in


class Waiting(NamedTuple):
    path: Path
    #: Unpublished bytes. A file that logrotate compressed counts as it is on disk.
    size: int
    modified: float


def backlog(config: Config, now: float, problems: list[str]) -> list[Waiting]:
    """The files with unpublished data, oldest first. This takes no lock."""
    spool = Spool(config.directory)
    claimed = regular_files((spool.intake / name for name in names_in(spool.intake)), problems)
    outside = {
        **live_files(config, problems),
        **leftovers(config, now, problems),
        **dict(claimed),
    }
    found = [Waiting(path, status.st_size, status.st_mtime) for path, status in outside.items()]
    ledger = Ledger(spool)
    for file in spool.files():
        with suppress(FileNotFoundError):  # A publisher may be at work.
            if not ledger.is_published(file):
                try:
                    size = file.size() - ledger.end(file)
                except UnsendableError:
                    size = file.status.st_size
                found.append(Waiting(file.path, size, file.modified))
    return sorted((item for item in found if item.size > 0), key=lambda item: item.modified)
