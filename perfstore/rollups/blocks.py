"""Columns of numbers as compressed blocks.

A block holds the first byte of every number, then the second, and so on. Most of those planes are
nearly constant, so they compress well. Many blocks are decoded at once, since each call to numpy
costs as much as a thousand numbers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perflog.internal.compression import zstd
from perfstore.index.statistics import SCALE
from perfstore.rollups.cells import SLOT_BITS, Cells, Floats, Ints, Mask, bucket

Planes = NDArray[np.uint8]
#: The compressed columns of some cells, and those of their histograms.
Block = tuple[bytes, bytes]

# The bytes kept of each column: series, slot, records, sizes, the forms of the maximum and the sum,
# and their digits; gap and weight.
_CELL_WIDTHS = (4, 4, 5, 3, 1, 8, 8)
_KEY_COLUMNS = 4
_BUCKET_WIDTHS = (3, 5)
# A number's form is its divisor's place in this list, or one of two more.
_POWERS = np.array([1, 1e3, 1e6, 1e9, 1, 1])
_BITS, _SAME = 4, 5
_MAX_DIGITS = 2.0**53
#: A sum of decimals is a decimal, but for rounding errors of about this share.
_ROUNDING = 2.0**-50
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


def encode_cells(cells: Cells, cuts: Sequence[int] = (0,)) -> Iterator[Block]:
    """A block for each run of cells. `cuts` says where the runs begin."""
    most_forms, most = decimals(cells.most)
    with np.errstate(over="ignore"):
        total_forms, total = decimals(cells.total / SCALE, _ROUNDING)
    total = np.where(total_forms == _BITS, cells.total.view(np.int64), total)
    # Many cells hold one record. Their sum and bucket follow from the maximum, and become zeros.
    is_same = cells.total == cells.most * SCALE
    total_forms[is_same], total[is_same] = _SAME, 0
    forms = most_forms | total_forms << 4
    # A cell's last bucket is that of its maximum, so the gap up to the next is enough for each.
    gaps = np.diff(cells.buckets, append=0)
    gaps[np.cumsum(cells.sizes) - 1] = 0
    columns = (
        cells.series,
        deltas(cells.slot, cuts),
        cells.records,
        cells.sizes,
        forms,
        most,
        total,
    )
    bucket_cuts = (np.cumsum(cells.sizes) - cells.sizes)[list(cuts)].tolist()
    return zip(
        encode(columns, _CELL_WIDTHS, cuts),
        encode((gaps, cells.weights), _BUCKET_WIDTHS, bucket_cuts),
        strict=True,
    )


class Opened:
    """Some blocks, with only the first columns of their cells decoded so far."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks
        self._planes, self.lengths = _decompressed([block[0] for block in blocks], _CELL_WIDTHS)
        self.series, slots, self._records, self._sizes = _columns(
            self._planes, _CELL_WIDTHS[:_KEY_COLUMNS]
        )
        self.slot = undeltas(slots, self.lengths) & (1 << SLOT_BITS) - 1

    def cells(self, wanted: Mask | None = None) -> Cells:
        planes = self._planes[sum(_CELL_WIDTHS[:_KEY_COLUMNS]) :]
        histograms, _ = _decompressed([block[1] for block in self._blocks], _BUCKET_WIDTHS)
        series, slot, records, sizes = self.series, self.slot, self._records, self._sizes
        places = bucket_places = None
        if wanted is not None and not wanted.all():
            places = np.flatnonzero(wanted)
            bucket_places = np.flatnonzero(np.repeat(wanted, sizes))
            series, slot, records, sizes = (each[places] for each in (series, slot, records, sizes))
        forms, *digits = _columns(planes, _CELL_WIDTHS[_KEY_COLUMNS:], places)
        gaps, weights = _columns(histograms, _BUCKET_WIDTHS, bucket_places)
        most, total_forms = undecimals(forms & 15, digits[0]), forms >> 4
        total = np.where(total_forms == _SAME, most, undecimals(total_forms, digits[1]))
        np.multiply(total, SCALE, out=total, where=total_forms != _BITS)
        buckets = np.cumsum(gaps)
        buckets += np.repeat(bucket(most) - buckets[np.cumsum(sizes) - 1], sizes)
        buckets -= gaps
        return Cells(series, slot, records, total, most, sizes, buckets, weights)


def decode_cells(blocks: Sequence[Block]) -> Cells:
    return Opened(blocks).cells()


def deltas(column: Ints, cuts: Sequence[int] = (0,)) -> Ints:
    """Each number less the one before it in its block."""
    differences = np.diff(column, prepend=0)
    differences[list(cuts)] = column[list(cuts)]
    return differences


def undeltas(differences: Ints, lengths: Sequence[int]) -> Ints:
    sums = np.cumsum(differences)
    firsts = np.cumsum([0, *lengths])[:-1]
    column: Ints = sums - np.repeat(sums[firsts] - differences[firsts], lengths)
    return column


def decimals(values: Floats, tolerance: float = 0) -> tuple[Ints, Ints]:
    """Each value's form and digits. A measurement's digits take half the room of its bits."""
    forms, digits = np.full(len(values), _BITS), values.view(np.int64).copy()
    left = np.flatnonzero(~np.signbit(values) & (values < _MAX_DIGITS))
    for form, power in enumerate(_POWERS[:_BITS]):
        wanted = values[left]
        rounded = np.rint(wanted * power)
        fits = (abs(rounded / power - wanted) <= tolerance * wanted) & (rounded < _MAX_DIGITS)
        found, left = left[fits], left[~fits]
        forms[found], digits[found] = form, rounded[fits]
    return forms, digits


def undecimals(forms: Ints, digits: Ints) -> Floats:
    return np.where(forms == _BITS, digits.view(np.float64), digits / _POWERS[forms])


def encode(
    columns: Sequence[NDArray[Any]], widths: Sequence[int], cuts: Sequence[int] = (0,)
) -> Iterator[bytes]:
    """Compress the low bytes of some columns of 8-byte numbers, from each cut to the next."""
    planes = np.concatenate(
        [_planes(column)[:width] for column, width in zip(columns, widths, strict=True)]
    )
    compressor = zstd.ZstdCompressor(options=_OPTIONS)
    for start, end in zip(cuts, [*cuts[1:], None], strict=True):
        yield compressor.compress(planes[:, start:end].tobytes(), compressor.FLUSH_FRAME)


def decode(blocks: Sequence[bytes], widths: Sequence[int]) -> tuple[list[Ints], list[int]]:
    """The columns of all the blocks end to end, and the length of each block."""
    planes, lengths = _decompressed(blocks, widths)
    return _columns(planes, widths), lengths


def _decompressed(blocks: Sequence[bytes], widths: Sequence[int]) -> tuple[Planes, list[int]]:
    height = sum(widths)
    parts = [np.frombuffer(decompress(each), np.uint8).reshape(height, -1) for each in blocks]
    planes = np.concatenate([np.empty((height, 0), np.uint8), *parts], axis=1)
    return planes, [part.shape[1] for part in parts]


def _columns(planes: Planes, widths: Sequence[int], places: Ints | None = None) -> list[Ints]:
    """The columns in the first planes, or just their numbers at some places."""
    is_used = planes[: sum(widths)].max(axis=1, initial=0).tolist()
    columns, row = [], 0
    for width in widths:
        column = np.zeros(planes.shape[1] if places is None else len(places), "<i8")
        for target in _planes(column)[:width]:
            if is_used[row]:
                target[:] = planes[row] if places is None else planes[row].take(places)
            row += 1
        columns.append(column)
    return columns


def decompress(block: bytes) -> bytes:
    """Three times as quick as `zstd.decompress`, which looks for more frames."""
    decompressor = zstd.ZstdDecompressor()
    content = decompressor.decompress(block)
    if not decompressor.eof:
        raise zstd.ZstdError("a block is cut short")
    return content


def _planes(column: NDArray[Any]) -> Planes:
    """A view of a column with a row for each byte. DuckDB runs only on little-endian machines."""
    return np.ascontiguousarray(column).view(np.uint8).reshape(-1, 8).T
