"""Noticing records that another machine wrote, as when this one was cloned from its disk image.

The store keeps files by the name in the certificate, so it stores such records a second time.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from perflog.internal.config.load import Config
from perforator.spool import SpoolFile, UnsendableError

_HOST_FIELD = re.compile(rb"^\d{4}-\d\d-\d\dT[^\s,]+, (\w[\w.-]{0,252}), ", re.M)
_HEAD_SIZE = 4096


def other_hosts(
    config: Config, own_names: Collection[str], last_name: str, queue: Iterable[SpoolFile]
) -> set[str]:
    """The names other than this host's under which the queued files were begun.

    `own_names` are those of the certificate, and `last_name` is the one that last published.
    """
    named = {_first_host(file) for file in queue}
    own = [name.lower() for name in (*own_names, config.hostname, os.uname().nodename)]
    found = {name for name in named if name and not any(_is_same(name, mine) for mine in own)}
    return found | ({last_name} - {"", *own_names})


def _first_host(file: SpoolFile) -> str | None:
    with suppress(UnsendableError), file.open() as content:  # Sending it reports any damage.
        if field := _HOST_FIELD.search(content.read(_HEAD_SIZE)):
            return field[1].decode().lower()
    return None


def _is_same(name: str, own: str) -> bool:
    """Writers may leave out the domain."""
    return name in (own, own.partition(".")[0])
