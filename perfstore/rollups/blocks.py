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
from perfstore.rollups.cells import Cells, Ints, bucket

Planes = NDArray[np.uint8]
#: The compressed columns of some cells, and those of their histograms.
Block = tuple[bytes, bytes]

# The bytes kept of each column: series, slot, records, sizes, most and total; bucket and weight.
_CELL_WIDTHS = (4, 4, 5, 3, 8, 8)
_BUCKET_WIDTHS = (3, 5)
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


def encode_cells(cells: Cells, cuts: Sequence[int] = (0,)) -> Iterator[Block]:
    """A block for each run of cells. `cuts` says where the runs begin."""
    # Most cells hold one record. Their sum and bucket follow from the maximum, and become zeros.
    total = cells.total.view(np.int64) ^ (cells.most * SCALE).view(np.int64)
    depths = np.repeat(bucket(cells.most), cells.sizes) - cells.buckets
    columns = (cells.series, cells.slot, cells.records, cells.sizes, cells.most, total)
    bucket_cuts = (np.cumsum(cells.sizes) - cells.sizes)[list(cuts)].tolist()
    return zip(
        encode(columns, _CELL_WIDTHS, cuts),
        encode((depths, cells.weights), _BUCKET_WIDTHS, bucket_cuts),
        strict=True,
    )


def decode_cells(blocks: Sequence[Block]) -> tuple[Cells, list[int]]:
    """The cells of all the blocks, and how many each block has."""
    columns, lengths = decode([block[0] for block in blocks], _CELL_WIDTHS)
    (depths, weights), _ = decode([block[1] for block in blocks], _BUCKET_WIDTHS)
    series, slot, records, sizes, most_bits, total_bits = columns
    most = most_bits.view(np.float64)
    total = (total_bits ^ (most * SCALE).view(np.int64)).view(np.float64)
    buckets = np.repeat(bucket(most), sizes) - depths
    return Cells(series, slot, records, total, most, sizes, buckets, weights), lengths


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
    height = sum(widths)
    parts = [np.frombuffer(zstd.decompress(each), np.uint8).reshape(height, -1) for each in blocks]
    planes = np.concatenate([np.empty((height, 0), np.uint8), *parts], axis=1)
    is_used = planes.max(axis=1, initial=0).tolist()
    columns, row = [], 0
    for width in widths:
        column = np.zeros(planes.shape[1], "<i8")
        for target in _planes(column)[:width]:
            if is_used[row]:
                target[:] = planes[row]
            row += 1
        columns.append(column)
    return columns, [part.shape[1] for part in parts]


def _planes(column: NDArray[Any]) -> Planes:
    """A view of a column with a row for each byte. DuckDB runs only on little-endian machines."""
    return np.ascontiguousarray(column).view(np.uint8).reshape(-1, 8).T
