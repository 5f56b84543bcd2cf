"""Many small published files kept as one, since a watched file rotates once a second.

A bundle is a zstd frame of its members' lines, which readers take as any other spool file, and
then a skippable frame that lists the members. So if the ledger is lost, each member can be offered
to the store again under its own name, and is not stored twice.
"""

from __future__ import annotations

import io
import json
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from perflog.internal.files.bundles import FORMAT, PREFIX, Member, read_members
from perflog.internal.files.directory import open_regular
from perforator.ledger import Ledger
from perforator.spool import Spool, SpoolFile, UnsendableError, new_name, write_frame

_SKIPPABLE_FRAME = 0x184D2A50
_SMALL = 2**16
_FEWEST_MEMBERS = 16
#: Seconds. Retention takes a bundle as a whole, so one spans a day at most.
_LONGEST_SPAN = 86400
_MOST_BYTES = 8 * 2**20
#: With this many small files in the spool, they are bundled without waiting for an hour.
_CROWD = 128
_CROWD_WAIT_SECONDS = 30
#: A bundle that is smaller than this takes in the next crowd too.
_ROOMY_BYTES = 2**19


def is_bundle(file: SpoolFile) -> bool:
    return file.compressed and file.name.startswith(PREFIX)


def members(bundle: SpoolFile) -> list[Member]:
    with open(open_regular(bundle.path), "rb") as file, suppress(ValueError):
        listed = read_members(file)
        if sum(member.size for member in listed) == bundle.size():
            return listed
    raise UnsendableError("its list of members cannot be read")


def bundle_small_files(spool: Spool, ledger: Ledger, still: Iterable[SpoolFile]) -> None:
    """Bundle the small, published files among `still`, if there are enough of them."""
    small = [file for file in still if file.status.st_size <= _SMALL and ledger.is_published(file)]
    for batch in _batches(sorted(small, key=lambda file: file.modified)):
        if len(batch) >= _FEWEST_MEMBERS:
            _write(spool, ledger, batch)


def bundle_crowd(spool: Spool, ledger: Ledger, now: float) -> None:
    """Bundle a watched file's rotations early: those that the kernel says no writer has open."""
    files = spool.files()
    small = [file for file in files if not file.compressed and file.status.st_size <= _SMALL]
    if len(small) < _CROWD:
        return
    published = [file for file in small if ledger.is_published(file)]
    rested = [file for file in published if abs(now - file.modified) >= _CROWD_WAIT_SECONDS]
    if len(rested) < _CROWD // 2:
        return
    closed = [file for file in rested if file.has_writer() is False]
    bundles = [file for file in files if is_bundle(file) and ledger.is_published(file)]
    newest = max(bundles, key=lambda file: file.modified, default=None)
    for batch in _batches(sorted(closed, key=lambda file: file.modified)):
        if len(batch) >= _FEWEST_MEMBERS:
            _write(spool, ledger, batch, newest)
            newest = None


def finish_bundles(spool: Spool, ledger: Ledger, files: Iterable[SpoolFile]) -> None:
    """Remove the members that a killed publisher left beside their bundle."""
    for file in files:
        if is_bundle(file) and not ledger.is_published(file):
            with suppress(UnsendableError):
                file.verify()
                _remove(spool, members(file))


def _batches(files: list[SpoolFile]) -> Iterator[list[SpoolFile]]:
    batch: list[SpoolFile] = []
    size = 0
    for file in files:
        if batch and (size > _MOST_BYTES or file.modified - batch[0].modified > _LONGEST_SPAN):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += file.status.st_size
    yield batch


def _write(
    spool: Spool, ledger: Ledger, batch: list[SpoolFile], onto: SpoolFile | None = None
) -> None:
    """Write a new bundle, or add to the bundle `onto` if that has room."""
    name, lines, listed = PREFIX + new_name("small"), io.BytesIO(), []
    with suppress(UnsendableError):
        if onto and onto.size() < _ROOMY_BYTES and onto.modified <= batch[-1].modified:
            earlier = members(onto)
            if batch[-1].modified - earlier[0].modified <= _LONGEST_SPAN:
                with onto.open() as source:
                    lines.write(source.read())
                name, listed = onto.name, earlier
                # No longer whole, so that `finish_bundles` looks at it if this run is killed.
                ledger.note(name, lines.tell())
    for file in batch:
        with suppress(UnsendableError), file.open() as source:
            content = source.read(file.status.st_size)
            if content.endswith(b"\n"):  # A torn tail would run into the next member.
                lines.write(content)
                listed.append(Member(file.name, len(content), file.modified))
    if not listed:
        return
    size = lines.tell()
    listing = json.dumps({"format": FORMAT, "members": listed}, separators=(",", ":")).encode()
    lines.seek(0)
    with spool.compressing(name, batch[-1].status.st_mtime_ns) as target:
        write_frame(target, lines, size)
        target.write(struct.pack("<II", _SKIPPABLE_FRAME, len(listing) + 4))
        target.write(listing + struct.pack("<I", len(listing)))
    _remove(spool, listed)
    ledger.note(name, size, whole=True)


def _remove(spool: Spool, listed: list[Member]) -> None:
    for member in listed:
        path = f"{spool.path}/{os.path.basename(member.name)}"
        with suppress(FileNotFoundError):
            if os.lstat(path).st_size == member.size:
                os.unlink(path)
