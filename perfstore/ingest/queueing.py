"""Small uploads that wait to be indexed together, since a transaction costs more than they do."""

from __future__ import annotations

import logging
import threading

from perfstore.index import Decoded, Index
from perfstore.ingest.reconciling import BATCH_BYTES

_log = logging.getLogger(__name__)

_MAX_SEGMENTS = 2000


class Queue:
    """Only a short cut: whatever is lost here is read from the archive by `reconcile`."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._lock = threading.Lock()
        self._flushing = threading.Lock()
        self._waiting: list[Decoded] = []
        self._size = 0

    def put(self, segment: Decoded) -> None:
        with self._lock:
            self._waiting.append(segment)
            self._size += segment.batch.size
            is_full = self._size >= BATCH_BYTES or len(self._waiting) >= _MAX_SEGMENTS
        if is_full:
            self.flush()

    def flush(self) -> None:
        with self._flushing:
            with self._lock:
                segments, self._waiting, self._size = self._waiting, [], 0
            try:
                if segments:
                    self._index.add(sorted(segments, key=lambda segment: segment.sequence))
            except Exception as error:
                _log.debug("uploads will be indexed from the archive: %s", error)
