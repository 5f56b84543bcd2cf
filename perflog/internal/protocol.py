"""What the publisher and the store must agree on. docs/reference/api.md has the whole protocol.

Sites and the store upgrade at different times, so a name or a limit here never changes.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TypedDict

from perflog.internal.records.record import Record

#: The most uncompressed bytes in one segment.
MAX_SEGMENT = 32 * 2**20

#: Where in the uncompressed file the body starts.
OFFSET_HEADER = "Perflog-Offset"
#: The zone of the times that ARC writes with no offset.
TIMEZONE_HEADER = "Perflog-Timezone"
#: When the file was last written, which dates the lines that have no date of their own.
MODIFIED_HEADER = "Perflog-Modified"
#: The machine's own name. It counts only if the certificate lists it. An older store ignores it.
HOST_HEADER = "Perflog-Host"


class _OptionalReceiptFields(TypedDict, total=False):
    #: A sentence for the host's administrator.
    notice: str


class ReceiptFields(_OptionalReceiptFields):
    """The JSON reply to an upload that is on the store's disk."""

    #: The digest of the uncompressed body.
    sha256: str
    #: Where the file now ends at the store.
    end: int
    records: int
    rejected: int
    #: Whether the store already had these bytes.
    duplicate: bool


def with_stored_host(record: Record, default: str, names: Collection[str]) -> Record:
    """`record` under the host name that the store files it under.

    A record keeps its own host if that is one of `names`, the lower-case names in the uploader's
    certificate. Any other record, such as one of ARC's that names no host, gets `default`.
    """
    named = (record.host or "").lower()
    host = named if named in names and "*" not in named else default
    return record if host == record.host else Record(record.time, host, *record[2:])
