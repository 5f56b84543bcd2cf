"""Bringing the catalogue and the manifest in step with the packs. Callers hold the lock."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from perfstore.archive.catalogue import Catalogue, PackState
from perfstore.archive.directory import DataDirectory
from perfstore.archive.ends import Ends
from perfstore.archive.packs import Damaged, Pack, PackEntry

_log = logging.getLogger(__name__)


def recover(
    directory: DataDirectory, catalogue: Catalogue, on_disk: Iterable[int] = ()
) -> PackState | None:
    """Catalogue what a process wrote before it died, and drop what it wrote only in part.

    `on_disk` are packs that the catalogue may lack. Returns the last pack.
    """
    last = catalogue.last_pack()
    newer = [number for number in on_disk if not last or number > last.number]
    if last and not last.expired:
        pack = directory.pack(last.number)
        if not newer and 0 < last.size == pack.size():
            return last
        _catalogue_rest(catalogue, pack, last.size, is_last=not newer)
    for number in newer:
        pack = directory.pack(number)
        if pack.ends.exists():
            _catalogue_ends(catalogue, pack)
        else:
            catalogue.add_pack(number)
            _catalogue_rest(catalogue, pack, 0, is_last=number == newer[-1])
    return catalogue.last_pack()


def update_manifest(directory: DataDirectory, catalogue: Catalogue) -> None:
    """List the catalogue's packs. A failure stops no upload, and the next call makes up for it."""
    try:
        directory.manifest.note(catalogue.pack_sizes())
    except (OSError, Damaged) as error:
        _log.warning("the archive's list of packs is out of date: %s", error)


def _catalogue_ends(catalogue: Catalogue, pack: Pack) -> None:
    try:
        catalogue.add_ends(pack.number, Ends.read(pack.ends))
    except Damaged as error:
        _log.error("%s", error)


def _catalogue_rest(catalogue: Catalogue, pack: Pack, end: int, *, is_last: bool) -> None:
    """Catalogue the entries that follow byte `end`."""
    size = pack.size()
    if size < end:
        fault = "is shorter than it was" if pack.path.exists() else "is missing"
        raise Damaged(
            f"{pack.path} {fault}; restore it from a backup, "
            "or run `perfstore reindex --accept-loss` to go on with what is left"
        )
    if size > end:
        # Each entry is synced before the next is begun, so only the very last can be torn.
        entries = pack.entries(end)
        if is_last:
            pack.truncate(size)
            entries = _without_torn(pack, entries)
        end = catalogue.add(pack.number, _noting_gaps(catalogue, pack, entries, end)) or end
    if is_last and size > end:
        pack.drop_tail(end)
    elif size > end:
        catalogue.add_gap(pack.number)
    if is_last and not end:
        pack.path.unlink(missing_ok=True)
        catalogue.remove_pack(pack.number)


def _noting_gaps(
    catalogue: Catalogue, pack: Pack, entries: Iterator[PackEntry], end: int
) -> Iterator[PackEntry]:
    for entry in entries:
        if entry.position > end:
            catalogue.add_gap(pack.number)
        end = entry.end
        yield entry


def _without_torn(pack: Pack, entries: Iterator[PackEntry]) -> Iterator[PackEntry]:
    for entry, following in pairwise(chain(entries, [None])):
        if entry and (following or pack.is_whole(entry)):
            yield entry
