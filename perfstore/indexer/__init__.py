"""Keeping the index and the roll-ups in step with the archive."""

from perfstore.indexer.follower import Indexer
from perfstore.indexer.rebuilding import rebuild
from perfstore.indexer.reconciling import WINDOW, Progress, reading_of

__all__ = ["WINDOW", "Indexer", "Progress", "reading_of", "rebuild"]
