"""Making records, and getting them into an index as an upload would."""

import io
import os
from datetime import UTC, datetime, timedelta

from perflog.internal.query.filter import parse_filter
from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from perfstore.archive import Origin
from perfstore.decoding import DecodeContext, decode, stored_records
from perfstore.index import Decoded, Selection

START = datetime(2026, 12, 25, 8, tzinfo=UTC)
#: A sequence number as the archive gives them.
FIRST = int(START.timestamp() * 1000)


def at(seconds):
    return START + timedelta(seconds=seconds)


def record(seconds=0, value=1.0, metric="work", unit="s", host="ce1", system="app", **params):
    return Record(at(seconds), host, "ARC 7.0", system, None, None, metric, params, value, unit)


def add(index, sequence, content, uploader="ce1", digest="digest"):
    """Index records or lines, and return the records as they are stored."""
    names = ()
    if not isinstance(content, bytes):
        names = {each.host for each in content}
        content = b"".join(map(format_record, content))
    origin = DecodeContext(uploader, names)
    with decode(io.BytesIO(content), origin) as batch:
        assert batch.rejected == 0
        index.add([Decoded(sequence, digest, batch)])
    return list(stored_records(io.BytesIO(content), origin))


def upload(store, content):
    """Give a store records or lines, as a new file."""
    names = ("ce1",)
    if not isinstance(content, bytes):
        names = tuple(sorted({each.host for each in content}))
        content = b"".join(map(format_record, content))
    origin = Origin(names[0], names, "/CN=ce", "/CN=Test CA", f"{os.urandom(8).hex()}.perflog")
    assert store.accept(origin, io.BytesIO(content), 0).rejected == 0
    return list(stored_records(io.BytesIO(content), DecodeContext(names[0], names)))


def where(text, **limits):
    return Selection(parse_filter(text), **limits)
