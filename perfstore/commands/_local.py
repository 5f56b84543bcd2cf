"""Opening this host's own files as a store, for `perfstore local` and `--local`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from perflog.internal.cli.progress import progress
from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError
from perflog.internal.records.units import readable
from perfstore.commands._extras import require_store

if TYPE_CHECKING:
    from perfstore.local import LocalCopy

_NICENESS = 10


@contextmanager
def filled_copy(
    config: Config, on_error: Callable[[str], object] | None = None
) -> Iterator[LocalCopy]:
    """The local store, brought up to date. By default an unreadable file spoils the exit status."""
    require_store()
    from perfstore.client import IncompleteWarning
    from perfstore.local import local_copy

    def incomplete(message: str) -> None:
        warnings.warn(message, IncompleteWarning, stacklevel=1)

    if config.directory.exists() and not os.access(config.directory, os.R_OK | os.X_OK):
        raise PerflogError(f"cannot read {config.directory}; run this as the directory's owner")
    os.nice(max(0, _NICENESS - os.nice(0)))  # ARC's own work on this host comes first.
    with local_copy(config, on_error or incomplete) as copy:
        with progress("reading") as advance:
            copy.refresh(advance)
        yield copy


def why_empty_copy(config: Config, copy: LocalCopy) -> str:
    if copy.errors or copy.store.hosts():
        return f"no record in {config.directory} could be read"
    remedy = "" if config.enabled else ": reporting is switched off (see perflog status)"
    return f"there are no records in {config.directory} yet{remedy}"


def history(config: Config, copy: LocalCopy) -> str:
    """Say what the local files hold, and how to keep more."""
    unread = " Some files could not be read, so answers may lack records." if copy.errors else ""
    return (
        f"These are this host's own files in {config.directory}, which are kept for "
        f"{config.keep_days:g} days, within {readable(config.max_size, 'B')}. To keep more, raise "
        f"perflog_keep_days and perflog_max_size in arc.conf. Trends are kept for longer.{unread}"
    )
