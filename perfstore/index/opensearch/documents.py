"""A record as a document. The mapping is fixed, so no parameter can add a field to it."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterable, Iterator
from typing import Any

from perflog.internal.query.filter import MAX_LENGTH
from perflog.internal.records.line import escape_key
from perflog.internal.records.record import Record
from perflog.internal.records.units import as_number
from perfstore.decoding import Batch
from perfstore.decoding.rows import Series, from_micros, unpack
from perfstore.index import Decoded, Indexed

Json = dict[str, Any]

#: Lucene takes no term over 32 KiB, so longer text is cut here and given its digest. No filter can
#: hold this much, so all comparisons but a glob come out as they would for the whole text.
CUT = MAX_LENGTH + 4
# No filter can name a key that is longer than this, in bytes, once it is escaped.
_MAX_LABEL = 3 * MAX_LENGTH

_SEARCHED = {"type": "keyword", "doc_values": False}
#: Fields that are made from the others for searching, and so need not be stored.
_SEARCH_ONLY = {
    # `key=value`, for each parameter.
    "pairs": {"type": "keyword"},
    # The label of each parameter, to find those that are there.
    "keys": _SEARCHED,
    # A label and a number that sorts as text, for each text that spells a number.
    "numbers": _SEARCHED,
    # The label of each text that was cut, and that label with the text's digest.
    "cut": _SEARCHED,
}

SETTINGS = {"index": {"auto_expand_replicas": "0-1", "codec": "best_compression"}}

RECORDS = {
    "dynamic": "strict",
    "_source": {"excludes": list(_SEARCH_ONLY)},
    "properties": {
        "@timestamp": {"type": "date"},
        # Microseconds, which a date does not hold.
        "time": {"type": "long"},
        "segment": {"type": "long"},
        "place": {"type": "long", "index": False},
        **{name: {"type": "keyword"} for name in Series._fields},
        "value": {"type": "double"},
        # The parameters are one text, since a key can be any text and a field's name cannot.
        "params": {"type": "keyword", "index": False, "doc_values": False},
        # The whole text of each field that was cut.
        "whole": {"type": "object", "enabled": False},
        # Characters of text, so that a page of results can be kept small.
        "size": {"type": "integer"},
        **_SEARCH_ONLY,
    },
}

SEGMENTS = {
    "dynamic": "strict",
    "properties": {
        "sequence": {"type": "long"},
        "digest": {"type": "keyword"},
        "records": {"type": "long"},
    },
}


def label(name: str, is_param: bool) -> str:
    """How the terms of a field or a parameter start. An escaped key has neither `;` nor `=`."""
    return f"{escape_key(name)}=" if is_param else f";{name}="


def term(text: str) -> str:
    return text if len(text) <= CUT else text[:CUT] + digest(text)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def sortable(number: float) -> str:
    """Sixteen hexadecimal digits, in the order of the numbers."""
    (bits,) = struct.unpack(">Q", struct.pack(">d", number + 0.0))  # -0.0 becomes 0.0.
    return f"{bits ^ (2**64 - 1 if bits >> 63 else 2**63):016x}"


def documents(sequence: int, batch: Batch) -> Iterator[tuple[str, Json]]:
    """Each record with its id, which is the same whoever indexes it, and however often."""
    for part in batch.parts():
        shared = [_shared(series) for series in part.series]
        for place, number, time, packed, value in part.rows:
            document = {
                **shared[number],
                "@timestamp": time // 1000,
                "time": time,
                "segment": sequence,
                "place": place,
                "value": value + 0.0,
            }
            if packed:
                document["params"] = packed
                document["size"] += len(packed)
                labelled = [(label(key, True), text) for key, text in unpack(packed).items()]
                if len(packed) > MAX_LENGTH // 2:
                    labelled = [pair for pair in labelled if _can_be_named(pair[0])]
                document["pairs"] = [start + term(text) for start, text in labelled]
                document["keys"] = [start for start, _ in labelled]
                _add_terms(document, labelled)
            yield f"{sequence:x}-{place:x}", document


def entry(segment: Decoded) -> tuple[str, Json]:
    """The document that lists a segment as whole, with its id."""
    return str(segment.sequence), Indexed(*segment[:2], segment.batch.records)._asdict()


def record_of(source: Json) -> Record:
    fields = {**source, **source.get("whole", {})}
    names = (fields.get(name) for name in Record._fields[1:7])
    rest = (unpack(source.get("params", "")), source["value"], source["unit"])
    return Record._make((from_micros(source["time"]), *names, *rest))


def _shared(series: Series) -> Json:
    texts = {name: text for name, text in series._asdict().items() if text is not None}
    document: Json = {name: term(text) for name, text in texts.items()}
    document["size"] = sum(map(len, texts.values()))
    if whole := {name: text for name, text in texts.items() if len(text) > CUT}:
        document["whole"] = whole
    _add_terms(document, [(label(name, False), text) for name, text in texts.items()])
    return document


def _add_terms(document: Json, labelled: Iterable[tuple[str, str]]) -> None:
    numbers, cut = [], []
    for start, text in labelled:
        if (number := as_number(text)) is not None:
            numbers.append(start + sortable(number))
        if len(text) > CUT:
            cut += [start, start + digest(text)]
    for name, terms in (("numbers", numbers), ("cut", cut)):
        if terms:
            document[name] = document.get(name, []) + terms


def _can_be_named(start: str) -> bool:
    return len(start.encode()) <= _MAX_LABEL
