"""Sending the unpublished spool files, oldest first. One bad file does not stop the others."""

from __future__ import annotations

import io
import random
from collections.abc import Callable, Iterator

from perforator.bundles import is_bundle, members
from perforator.ledger import Ledger
from perforator.outcome import Outcome
from perforator.spool import Spool, SpoolFile, UnsendableError
from perforator.upload import FileRefusedError, Progress, Uploader

#: After this many files in a row are refused, the fault is the store's.
_MAX_REFUSALS = 5


def deliver(
    queue: list[SpoolFile],
    spool: Spool,
    ledger: Ledger,
    uploader: Uploader,
    now: float,
    outcome: Outcome,
    report: Callable[[Outcome], None],
) -> None:
    """Send `queue`, adding to `outcome`. A failure that affects every file is raised."""
    queue = sorted(queue, key=lambda file: file.modified, reverse=True)
    refusals = 0
    while queue and refusals < _MAX_REFUSALS:
        file = queue.pop()
        send = _send_bundle if is_bundle(file) else _send_file
        try:
            for progress in send(file, ledger, uploader, now):
                outcome.segments += bool(progress.size)
                outcome.size += progress.size
                outcome.records += progress.records
                outcome.rejected += progress.rejected
                report(outcome)
            refusals = 0
        except UnsendableError as error:
            outcome.problems.append(spool.set_aside(file.path, str(error)))
            ledger.note(file.name, 0)
        except FileRefusedError as refused:
            if outcome.error is None:
                outcome.error = type(refused.error)(f"{file.name}: {refused.error}")
                # In a fixed order, a few refused files would hold up the queue for ever.
                random.shuffle(queue)
            refusals += 1


def _send_file(
    file: SpoolFile, ledger: Ledger, uploader: Uploader, now: float
) -> Iterator[Progress]:
    # The checksum comes last in a compressed file, and no damaged byte may go out before it.
    size = file.verify() if file.compressed else file.size()
    end = ledger.end(file)
    if size < end:
        raise UnsendableError(f"it has shrunk to {size} bytes, after {end} were published")
    with file.open() as source:
        final = file.is_still(now)
        for progress in uploader.send(file.name, source, end, file.modified, final=final):
            end = progress.end
            ledger.note(file.name, end)
            yield progress
    if file.compressed:
        ledger.note(file.name, end, whole=True)


def _send_bundle(
    bundle: SpoolFile, ledger: Ledger, uploader: Uploader, now: float
) -> Iterator[Progress]:
    bundle.verify()
    published, end = ledger.end(bundle), 0
    with bundle.open() as source:
        for member in members(bundle):
            content = io.BytesIO(source.read(member.size))
            end += member.size
            if end > published:
                yield from uploader.send(member.name, content, 0, member.modified, final=True)
                ledger.note(bundle.name, end)
    ledger.note(bundle.name, end, whole=True)
