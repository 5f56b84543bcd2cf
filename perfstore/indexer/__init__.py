"""Keeping the index and the roll-ups in step with the archive."""

from perfstore.indexer.follower import Indexer, rebuild
from perfstore.indexer.reconciling import WINDOW, Progress, reading_of, reconcile

__all__ = ["WINDOW", "Indexer", "Progress", "reading_of", "rebuild", "reconcile"]
