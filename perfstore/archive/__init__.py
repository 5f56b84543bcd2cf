"""The system of record: every segment's exact bytes, and who sent them."""

from perflog.internal.protocol import MAX_SEGMENT
from perfstore.archive.archive import Archive
from perfstore.archive.body import MAX_UPLOAD, Body, TooLarge, TooMuchJunk, Unreadable
from perfstore.archive.packs import Damaged
from perfstore.archive.segment import Origin, Segment
from perfstore.archive.upload import Conflict, Expired, Receipt, Upload

__all__ = [
    "MAX_SEGMENT",
    "MAX_UPLOAD",
    "Archive",
    "Body",
    "Conflict",
    "Damaged",
    "Expired",
    "Origin",
    "Receipt",
    "Segment",
    "TooLarge",
    "TooMuchJunk",
    "Unreadable",
    "Upload",
]
