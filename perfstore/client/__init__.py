"""Query a store from Python. This needs no extra, and runs on a compute element too."""

from perflog.internal.errors import PerflogError, TryLaterError, UsageError
from perfstore.client._client import Client
from perfstore.client._warnings import IncompleteWarning, StoreWarning
from perfstore.client._watch import Notice, Sample

__all__ = [
    "Client",
    "IncompleteWarning",
    "Notice",
    "PerflogError",
    "Sample",
    "StoreWarning",
    "TryLaterError",
    "UsageError",
]
