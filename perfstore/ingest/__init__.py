"""Keeping the index and the roll-ups in step with the archive."""

from perfstore.ingest.follower import Indexer
from perfstore.ingest.rebuilding import rebuild
from perfstore.ingest.reconciling import WINDOW, Progress, reading_of

__all__ = ["WINDOW", "Indexer", "Progress", "reading_of", "rebuild"]
