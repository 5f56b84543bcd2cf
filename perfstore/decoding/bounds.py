"""How long a record's names and parameters may be in an index.

DuckDB reads 2,048 rows at a time, whosever they are. A run of records as long as a line may be
would take 500 MB, and so fail every query that comes by. Such a record is therefore cut and marked,
as a writer does it. It still counts, and the archive keeps the whole line.
"""

from __future__ import annotations

from perflog.internal.records.line import fitted
from perflog.internal.records.record import Record
from perfstore.decoding.rows import pack, unpack

#: For each of the version, system, subsystem, subsubsystem and metric.
MAX_NAME_CHARACTERS = 1000
#: For all parameters together, as a line spells them. With twice as much, a store that has the
#: least memory could not sort such records.
MAX_PARAMS_BYTES = 8 << 10

_MARK = ";truncated=yes"
#: The longest spelling of one character, which is that of U+2028.
_MAX_CHARACTER_BYTES = 9


def bounded(record: Record) -> Record:
    names, params = record[2:7], record.params
    # Nearly every record is so short that nothing needs to be spelt out and measured.
    characters = len("".join([*filter(None, names), *params, *params.values()])) + len(params)
    if characters <= min(MAX_NAME_CHARACTERS, MAX_PARAMS_BYTES // _MAX_CHARACTER_BYTES):
        return record
    cut = tuple(name and name[:MAX_NAME_CHARACTERS] for name in names)
    if cut == names and len(pack(params).encode()) <= MAX_PARAMS_BYTES:
        return record
    pairs = fitted(dict(params), MAX_PARAMS_BYTES - len(_MARK))
    kept = unpack("".join(f";{pair}" for pair in pairs) + _MARK)
    return Record._make((record.time, record.host, *cut, kept, record.value, record.unit))
