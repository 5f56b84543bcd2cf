"""Making the index hold exactly the archive's segments."""

from __future__ import annotations

import io
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from perflog.internal.errors import PerflogError
from perflog.internal.times import find_zone
from perfstore import decoding
from perfstore.archive import Archive, Damaged, Origin
from perfstore.cancelling import CancelledError
from perfstore.index import Decoded, Index, IndexDamagedError, IndexUnavailableError

_log = logging.getLogger(__name__)

#: Is told how many more records are done. It may raise, to stop the work.
Progress = Callable[[int], None]

#: A step takes segments until it has this many of them, or of records.
WINDOW, STEP_RECORDS = 5000, 400_000
#: Small segments are indexed together, until they take this much memory.
BATCH_BYTES = 24 << 20

# Each removal reads a column of all records, to find the series that are no longer used.
_MAX_REMOVED = 100_000
_INDEX_FAILURES = (IndexUnavailableError, IndexDamagedError, CancelledError, OSError)


def reading_of(origin: Origin, state: dict[str, Any] | None) -> decoding.DecodeContext:
    """How to read bytes from `origin` that follow on from the reader's `state`."""
    zone = find_zone(origin.timezone)
    return decoding.DecodeContext(origin.host, origin.names, zone, origin.modified, state)


def first_step(counts: Mapping[int, int], last: int) -> dict[int, int]:
    """As many of these segments, up to `last`, as make one step. Each has its number of records."""
    taken, records = {}, 0
    for sequence, count in counts.items():
        if sequence > last or (records and records + count > STEP_RECORDS):
            break
        taken[sequence] = count
        records += count
    return taken


def compare(archive: Archive, index: Index) -> int:
    """Remove what lies beyond the archive's two ends. Returns how far the index then agrees.

    That is its last segment if both have as many up to there, which saves comparing each; or 0.
    """
    _remove_lost(archive, index, 0, archive.horizon())
    _remove_lost(archive, index, archive.newest() + 1, None)
    tally = index.tally()
    is_same = archive.has(tally.last) and archive.tally(tally.last) == tally.segments
    return tally.last if is_same else 0


def reconcile(
    archive: Archive, index: Index, after: int, counts: Mapping[int, int], scratch: Path
) -> dict[int, int]:
    """Make the index hold these segments, which follow `after`, and no others among them.

    A segment that cannot be indexed is logged and returned, so that it holds up no other.
    """
    if not counts:
        return {}
    indexed = {known.sequence for known in index.segments(after + 1, max(counts))}
    index.remove(indexed - counts.keys())
    wanted = {sequence: counts[sequence] for sequence in counts.keys() - indexed}
    return index_segments(archive, index, wanted, scratch)


def index_segments(
    archive: Archive, index: Index, counts: Mapping[int, int], scratch: Path
) -> dict[int, int]:
    """Index segments, given with their numbers of records. Returns those that are at fault.

    Raises if the index is at fault.
    """
    faulty: list[int] = []
    for some in _decoded(archive, counts, scratch, faulty):
        faulty += _add(index, some)
    return {sequence: counts[sequence] for sequence in faulty}


def _decoded(
    archive: Archive, sequences: Collection[int], scratch: Path, faulty: list[int]
) -> Iterator[list[Decoded]]:
    """Some segments at a time. Those that cannot be read are added to `faulty`."""
    some: list[Decoded] = []
    size = 0
    with ExitStack() as batches:
        for sequence, found in archive.read_many(sequences):
            try:
                if isinstance(found, Damaged):
                    raise found
                segment, content = found
                reading = reading_of(segment, segment.state_before)
                batch = decoding.decode(io.BytesIO(content), reading, scratch)
            except _INDEX_FAILURES:
                raise
            except Exception as error:
                faulty.append(_leave_out(sequence, error))
                continue
            some.append(Decoded(sequence, segment.sha256, batches.enter_context(batch)))
            size += batch.size if batch.is_small else BATCH_BYTES
            if size >= BATCH_BYTES:
                yield some
                batches.close()
                some, size = [], 0
        if some:
            yield some


def _add(index: Index, segments: Sequence[Decoded]) -> list[int]:
    """Returns the segments that the index refuses."""
    try:
        index.add(segments)
    except IndexUnavailableError:
        # An index that is down or full also refuses an empty segment, under an unused number.
        with decoding.Batch() as empty:
            index.add([Decoded(0, "", empty)])
        index.remove([0])
    except _INDEX_FAILURES:
        raise
    except Exception:
        _log.debug("segments will be indexed one by one", exc_info=True)
    else:
        return []
    if len(segments) > 1:
        return [sequence for segment in segments for sequence in _add(index, [segment])]
    try:
        index.add(segments)
    except (IndexDamagedError, OSError):
        raise
    except Exception as error:
        return [_leave_out(segments[0].sequence, error)]
    return []


def _leave_out(sequence: int, error: Exception) -> int:
    trace = None if isinstance(error, PerflogError) else error
    _log.error("segment %d is left out of the index: %s", sequence, error, exc_info=trace)
    return sequence


def _remove_lost(archive: Archive, index: Index, first: int, last: int | None) -> None:
    while listed := [known.sequence for known in islice(index.segments(first, last), _MAX_REMOVED)]:
        # The archive is asked second, because a new segment reaches it before the index.
        index.remove([sequence for sequence in listed if not archive.has(sequence)])
        first = listed[-1] + 1
