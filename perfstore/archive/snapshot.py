"""Checking an archive from its own files alone, with no catalogue and without writing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from perfstore.archive.ends import Ends
from perfstore.archive.manifest import Manifest, loss_of
from perfstore.archive.packs import SET_ASIDE, Damaged, Pack


def file_faults(directory: Path, identity: str, *, may_be_torn: bool = False) -> Iterator[str]:
    """Each damaged stretch. With `may_be_torn`, the last pack may end in half an upload."""
    numbers = Pack.numbers(directory)
    for number in numbers:
        pack = Pack(directory, number, identity)
        if not pack.ends.exists():
            yield from pack.faults(may_be_torn=may_be_torn and number == numbers[-1])
            continue
        try:
            Ends.read(pack.ends)
        except Damaged as error:
            yield str(error)
    for path in sorted(directory.glob("*" + SET_ASIDE)):
        yield f"{path} holds the damaged end of a pack"


def snapshot_faults(
    directory: Path, identity: str, progress: Callable[[int], None] | None
) -> Iterator[str]:
    """All that is missing or damaged. A running store's snapshot may end in half an upload."""
    for number, size in Manifest(directory).sizes().items():
        if loss := loss_of(Pack(directory, number, identity), size):
            yield loss
    yield from file_faults(directory, identity, may_be_torn=True)
    packs = [Pack(directory, number, identity) for number in Pack.numbers(directory)]
    for pack in (each for each in packs if not each.ends.exists()):
        with pack.open() as file:
            for entry in pack.entries():
                is_torn = pack is packs[-1] and entry.end > pack.size()
                for place in range(0 if is_torn else len(entry.lengths)):
                    try:
                        pack.read(file, entry, place)
                    except Damaged as error:
                        yield str(error)
                    if progress:
                        progress(entry.upload.segments[place].records)
