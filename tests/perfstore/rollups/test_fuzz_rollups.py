"""Roll-ups equal what the raw records give, however the records arrive."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfstore.index.statistics import SCALE
from perfstore.rollups.blocks import decode_cells, encode_cells
from perfstore.rollups.cells import HOUR_SLOTS, SLOT_MICROS, Cells
from perfstore.rollups.transfers import Events
from perfstore.store import Store
from tests.perfstore.rollups.random_stores import check_random_store

values = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False),
    st.builds(
        lambda digits, places: digits / 10**places, st.integers(0, 2**54), st.integers(0, 10)
    ),
)
points = st.lists(
    st.tuples(st.integers(0, 3), st.sampled_from([0, 1, 13, 6_000_000, 800_000_000]), values),
    min_size=1,
)


def cells_of(found):
    series, slots, amounts = zip(*found)
    return Cells.of(np.array(series), np.array(slots) * SLOT_MICROS, np.array(amounts))


def assert_equal(cells, expected, size):
    """`size` is that of the largest value, whose rounding error a sum can keep."""
    for name, column, wanted in zip(Cells._fields, cells, expected):
        slack = 1e-12 * SCALE * size if name == "total" else 0
        assert column.tolist() == pytest.approx(wanted.tolist(), rel=0, abs=slack), name


@settings(max_examples=1 + settings().max_examples // 8)  # Each example is a whole store.
@given(st.integers(0, 2**32))
def test_rollups_equal_the_raw_records(seed):
    check_random_store(Store, seed)


@given(points, st.integers(0, 9))
def test_cells_come_back_from_their_blocks(found, cut):
    cells = cells_of(found)
    blocks = list(encode_cells(cells, sorted({0, cut % len(cells.slot)})))
    assert_equal(decode_cells(blocks), cells, max(abs(each[2]) for each in found))


@given(points, points)
def test_merging_cells_is_the_same_as_merging_their_records(early, late):
    merged = Cells.joined([cells_of(late), cells_of(early).coarsened(HOUR_SLOTS)]).coarsened(
        HOUR_SLOTS
    )
    size = max(abs(each[2]) for each in early + late)
    assert_equal(merged, cells_of(early + late).coarsened(HOUR_SLOTS), size)


@given(st.lists(st.floats(1e-200, 1e200), min_size=1), st.sampled_from([1, -1]))
def test_percentiles_are_within_two_per_cent(amounts, sign):
    found = cells_of([(0, 0, sign * amount) for amount in amounts]).percentiles([0.5, 0.99])
    exact = np.quantile(sign * np.array(amounts), [0.5, 0.99])
    assert np.concatenate(found) == pytest.approx(exact, rel=0.02, abs=0)


@given(st.lists(st.tuples(st.integers(0, 250 * 10**15), values), min_size=1))
def test_events_come_back_exactly(found):
    times, amounts = map(np.array, zip(*sorted(found)))
    events = Events(times, times // 1000, times % 2**40, times % 6, times % 2**31, amounts)
    decoded = Events.decoded([block for _, block in events.encoded()] * 2)
    assert [each.tobytes() for each in decoded] == [each.tobytes() * 2 for each in events]
