"""Writing records from a command, which has a `Config` and wants to hear of a failure."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, UsageError, describe
from perflog.internal.files.directory import (
    SUFFIX,
    open_for_append,
    open_regular,
    prepare_directory,
    read_version,
)
from perflog.internal.records.line import TORN_MARK, as_text, check_system, format_record
from perflog.internal.records.record import Record


def new_record(
    config: Config,
    system: str,
    metric: str,
    value: float,
    unit: str = "count",
    params: Mapping[str, object] | None = None,
    *,
    subsystem: str | None = None,
) -> Record:
    """A record of this host, now."""
    texts = {key: as_text(text) for key, text in (params or {}).items() if text is not None}
    origin = (config.hostname, read_version(config.directory), system, subsystem, None)
    return Record(datetime.now(timezone.utc), *origin, metric, texts, value, unit)


def write_records(config: Config, records: Iterable[Record], *, sync: bool = False) -> None:
    """Append each record to its system's file, one write for each file. Nothing if switched off.

    With `sync`, the lines are on disk when this returns, even if a file is rotated meanwhile.
    """
    if not config.enabled:
        return
    lines: dict[str, list[bytes]] = {}
    for record in records:
        try:
            lines.setdefault(check_system(record.system), []).append(format_record(record))
        except ValueError as error:
            raise UsageError(f"cannot log {record.metric!r}: {error}") from error
    try:
        prepare_directory(config)
        for system, batch in lines.items():
            _append(config.directory / f"{system}{SUFFIX}", b"".join(batch), sync)
    except OSError as error:
        raise PerflogError(f"cannot write {describe(error)}") from error


def _append(path: Path, lines: bytes, sync: bool) -> None:
    descriptor = open_for_append(path)
    try:
        # A command ends at once after a short write, so the next command marks the torn line.
        with suppress(OSError), open(open_regular(path), "rb") as file:
            file.seek(-1, os.SEEK_END)  # This fails for an empty file.
            if file.read(1) != b"\n":
                lines = TORN_MARK + b"\n" + lines
        # The rest of a short write is never sent after it: another writer may have come between.
        if os.write(descriptor, lines) < len(lines):
            raise OSError(errno.ENOSPC, "No room for all of it; free some space or raise the limit")
        if sync:
            os.fsync(descriptor)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        os.close(descriptor)
