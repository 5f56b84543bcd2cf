"""What every engine must do. A subclass gives the fixture `index`, and `rank_error`."""

import math
import random
import threading
from bisect import bisect_left, bisect_right
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflog.internal.query.filter import And, Comparison, Not, Or, matcher
from perflog.internal.query.summary import summarise
from perflog.internal.records.units import UNITS, Quantity
from perfstore.decoding.bounds import MAX_NAME_CHARACTERS
from perfstore.index import Indexed, Selection
from tests.perfstore.index.records import FIRST, add, at, record, where
from tests.support.commands import SAMPLES

ALL = Selection()
PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}

# Text that some engine might read as more than text, and numbers that it might read differently.
TEXTS = [
    *("", " ", "-", "a", "A", "ab", "a b", "abc", "b", "a*", "a?c", "a%", "a_c", "a\\", "\\*"),
    *("a=b", "a;k=b", ">", "%3B", "a+b", "a.c", "[a]", "a\nc", "a\0c", "é", "\uffff", "😀", "a😀c"),
    *("'; DROP TABLE records; --", '"', "$1", "?", "{{a}}", "null", "true"),
    *("0", "-0", "1", "1.0", "+1", "1.", ".5", "01", "1e1", "10", "9", "-2.5", "1e-9999", "1e999"),
    *(" 1", "1\n", "1_0", "0x1", "inf", "nan", "١", "9007199254740993"),
]
KEYS = ["k", "K", "kk", "k=", "k*", "k\\", "a.b", "", "host", "x'y", "é;", "_id"]
NUMBERS = [0.0, -0.0, 0.5, 1.0, 9.0, 10.0, -2.5, 1e300, -1e300, 2.0**53]
TEXT_FIELDS = ["host", "version", "system", "subsystem", "subsubsystem", "metric", "unit"]
ORDERINGS = ["=", "!=", "<", "<=", ">", ">="]


def awkward_records(number=300):
    chance = random.Random(1)
    for _ in range(number):
        yield record(chance.randrange(5) / 1e6, chance.choice(NUMBERS))._replace(
            host=chance.choice(["ce1", "ce2", "10"]),
            version=chance.choice(TEXTS) or None,
            subsystem=chance.choice([None, chance.choice(TEXTS)]),
            metric=chance.choice(TEXTS) or "work",
            params={key: chance.choice(TEXTS) for key in chance.sample(KEYS, chance.randrange(9))},
            unit=chance.choice(UNITS),
        )


def filters():
    ordering, number = st.sampled_from(ORDERINGS), st.sampled_from(NUMBERS)
    names = st.sampled_from([(key, True) for key in KEYS] + [(f, False) for f in TEXT_FIELDS])
    globs = st.lists(st.sampled_from(["*", "*", "?", *TEXTS]), max_size=3).map("".join)
    text_tests = st.one_of(
        st.tuples(ordering, st.sampled_from(TEXTS) | st.text(max_size=2)),
        st.tuples(ordering, st.builds(Quantity, number, st.none())),
        st.tuples(st.just("~"), globs),
    )
    on_text = st.builds(lambda name, test: Comparison(*name, *test), names, text_tests)
    quantity = st.builds(Quantity, number, st.sampled_from([None, *UNITS]))
    time = st.integers(-1, 5).map(lambda micros: at(micros / 1e6))
    on_value = st.builds(Comparison, st.just("value"), st.just(False), ordering, quantity)
    on_time = st.builds(Comparison, st.just("time"), st.just(False), ordering, time)

    def combined(terms):
        several = st.lists(terms, min_size=2, max_size=3).map(tuple)
        return st.builds(Not, terms) | st.builds(And, several) | st.builds(Or, several)

    return st.recursive(st.one_of(on_text, on_text, on_value, on_time), combined, max_leaves=4)


def by_time(records):
    return sorted(records, key=lambda each: each.time)


class Contract:
    #: How far a percentile's rank may be from the one asked for, as a share of the records.
    rank_error = 0.0

    def assert_summary(self, index, records, by, step=None):
        rows, expected = list(index.summary(ALL, by, step)), summarise(records, by, step)
        assert [list(row) for row in rows] == [list(row) for row in expected]
        for row, wanted in zip(rows, expected):
            for name, figure in wanted.items():
                if name in PERCENTILES and self.rank_error:
                    continue
                close = isinstance(figure, (int, float)) and name != "max"
                assert row[name] == (pytest.approx(figure, rel=1e-12) if close else figure), name

    def test_an_empty_index_answers_with_nothing(self, index):
        assert list(index.records(where("a ~ b"))) == []
        assert list(index.summary(ALL, ["host", "a"], timedelta(hours=1))) == []
        assert list(index.segments()) == list(index.recount()) == []
        assert index.tally() == (0, 0)
        index.remove([FIRST])
        index.clear()

    def test_any_text_comes_back_as_it_went_in(self, index):
        stored = add(index, FIRST, list(awkward_records()))
        assert list(index.records(ALL)) == by_time(stored)

    def test_arcs_own_files_come_back(self, index):
        files = enumerate(sorted((SAMPLES / "arc6-slurm").glob("*.perflog")), FIRST)
        stored = [each for number, file in files for each in add(index, number, file.read_bytes())]
        assert len(stored) == 391
        assert list(index.records(ALL)) == by_time(stored)
        self.assert_summary(index, stored, ["system", "metric", "lrms"], timedelta(seconds=10))

    def test_equal_times_keep_the_order_of_the_archive(self, index):
        add(index, FIRST + 1, [record(0, 3), record(0, 3), record(-1, 0)])
        add(index, FIRST, [record(0, 2), record(0, 1)])
        assert [each.value for each in index.records(ALL)] == [0, 2, 1, 3, 3]

    def test_slowest_first_with_a_limit(self, index):
        stored = add(index, FIRST, [record(n, value) for n, value in enumerate([2, 9, -1, 9, 5])])
        assert list(index.records(ALL, slowest=True, limit=3)) == [stored[n] for n in (1, 3, 4)]
        assert list(index.records(ALL, limit=2)) == stored[:2]
        assert list(index.records(ALL, limit=0)) == []
        assert list(index.records(ALL, limit=10**9)) == stored

    def test_columns_hold_the_latest_records_in_order(self, index):
        assert len(index.columns(ALL, 5).param("k")) == 0
        stored = by_time(add(index, FIRST, list(awkward_records())))[-200:]
        found = index.columns(ALL, 200)
        assert found.value.tolist() == [each.value for each in stored]
        assert found.host.tolist() == [each.host for each in stored]
        for key in KEYS:
            assert found.param(key).tolist() == [each.params.get(key, "") for each in stored]

    def test_columns_leave_out_the_records_of_jobs_that_have_ended(self, index):
        signs = [record(at, at, "sign", jobid="a;") for at in (0, 15, 16)]
        signs += [record(1, 1, "sign", jobid="b"), record(2, 2, "sign", host="ce2", jobid="a;")]
        add(index, FIRST, [*signs, record(3, 3, "sign"), record(10, 0, "end", jobid="a;")])
        for limit, left in ((9, [1, 2, 3, 16]), (2, [3, 16])):
            found = index.columns(where("metric = sign"), limit, where("metric = end"))
            assert found.value.tolist() == left

    def test_since_is_in_and_until_is_out(self, index):
        add(index, FIRST, [record(n / 1e6, n) for n in range(5)])
        selection = Selection(since=at(1e-6), until=at(3e-6))
        assert [each.value for each in index.records(selection)] == [1, 2]

    def test_no_filter_reaches_past_the_callers_hosts(self, index):
        own, _ = add(index, FIRST, [record(host="ce1"), record(host="ce2")])
        anything = "host = ce2 or not host = ce2"
        assert list(index.records(where(anything, hosts={"ce1"}))) == [own]
        assert list(index.records(where(anything, hosts=()))) == []
        rows = index.summary(where(anything, hosts={"ce1"}), ["host"], None)
        assert [row["host"] for row in rows] == ["ce1"]

    def test_adding_a_segment_again_changes_nothing(self, index):
        records = [record(), record()]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: add(index, FIRST, records), range(4)))
        assert list(index.records(ALL)) == records
        assert list(index.segments()) == [Indexed(FIRST, "digest", 2)]

    def test_another_digest_replaces_a_segment(self, index):
        add(index, FIRST, [record(0, 1), record(0, 2)], digest="old")
        stored = add(index, FIRST, [record(0, 3)], digest="new")
        assert list(index.records(ALL)) == stored
        assert list(index.segments()) == [Indexed(FIRST, "new", 1)]

    def test_segments_are_listed_counted_and_removed(self, index):
        a_year_before = FIRST - 365 * 86_400_000
        add(index, FIRST + 9, [])
        kept = add(index, FIRST, [record(metric="kept")])
        add(index, a_year_before, [record(), record()])
        assert [each.sequence for each in index.segments(FIRST)] == [FIRST, FIRST + 9]
        assert [each.records for each in index.segments(0, FIRST)] == [2, 1]
        assert list(index.recount()) == [(a_year_before, 2), (FIRST, 1)]
        assert index.tally() == (3, FIRST + 9)
        index.remove({a_year_before, FIRST + 9, 5})
        assert list(index.segments()) == [Indexed(FIRST, "digest", 1)]
        kept += add(index, FIRST + 10, [record(), record(metric="new")])
        assert list(index.records(ALL)) == kept

    def test_a_cleared_index_can_be_filled_again(self, index):
        add(index, FIRST, [record(metric="old")])
        index.clear()
        assert list(index.segments()) == list(index.records(ALL)) == []
        stored = add(index, FIRST, [record(metric="new")])
        assert list(index.records(ALL)) == stored

    def test_no_answer_has_a_hidden_cap(self, index):
        stored = add(index, FIRST, [record(n % 7, n, jobid=str(n)) for n in range(12_000)])
        assert list(index.records(ALL)) == by_time(stored)
        assert list(index.records(ALL, slowest=True, limit=10_001)) == stored[:1998:-1]
        rows = index.summary(ALL, ["jobid"], None)
        assert [row["jobid"] for row in rows] == sorted(map(str, range(12_000)))

    def test_any_number_of_parameter_names(self, index):
        stored = add(index, FIRST, [record(**{f"key{n}": str(n)}) for n in range(3000)])
        assert list(index.records(where("key2999 = 2999"))) == stored[-1:]

    def test_the_longest_text_is_kept_compared_and_grouped_whole(self, index):
        long, name = "😀" * 1000 + "x" * 3500, "😀" * (MAX_NAME_CHARACTERS - 1)
        texts = [long + "a", long + "b", long + "a", "😀a", "b"]
        records = [record(n, blob=text, **{name[:100]: "x"}) for n, text in enumerate(texts)]
        stored = add(index, FIRST, records)
        line = f"2026-12-25T09:00:00.000000Z, ce1, -, app, -, -, {name}z, -, 1 s\n"
        stored += add(index, FIRST + 1, line.encode())
        assert list(index.records(ALL)) == stored and stored[:-1] == records
        prefix = "😀" * 1000
        for text in ("blob ~ *a", "not blob ~ *b", f"blob > {prefix}", f"blob ~ {prefix}*"):
            selection = where(f"{text} or metric ~ *z")
            assert list(index.records(selection)) == list(filter(matcher(selection.where), stored))
        rows = index.summary(ALL, ["metric", "blob"], None)
        assert {(row["metric"], row["blob"], row["count"]) for row in rows} == {
            (row["metric"], row["blob"], row["count"])
            for row in summarise(stored, ["metric", "blob"])
        }

    def test_the_longest_and_the_deepest_filter(self, index):
        stored = add(index, FIRST, [record(a="1"), record(a="x")])
        assert list(index.records(where(" or ".join(["a=1"] * 585)))) == stored[:1]
        deep = "(a=2 or a!=3 and " * 16 + "a=x" + ")" * 16
        assert list(index.records(where(deep))) == stored[1:]

    def test_a_filter_selects_what_python_selects(self, index):
        stored = by_time(add(index, FIRST, list(awkward_records())))

        @settings(max_examples=300)
        @given(filters())
        def check(tree):
            assert list(index.records(Selection(tree))) == list(filter(matcher(tree), stored))

        check()

    @pytest.mark.parametrize(
        "by", [[], ["host", "metric"], ["k", "subsystem", "params.host"], ["x'y", "k=", "k*"]]
    )
    def test_groups_by_any_field_or_parameter(self, index, by):
        records = [each._replace(value=n) for n, each in enumerate(awkward_records())]
        self.assert_summary(index, add(index, FIRST, records), by)

    @pytest.mark.parametrize("seconds", [1e-6, 0.7, 3600, 7 * 86400, 36500 * 86400])
    def test_steps_count_from_1970(self, index, seconds):
        times = [-1e-6, 0, 0.7, 3599.999999, 3600, 4e6, 5e9, -FIRST / 1000]
        stored = add(index, FIRST, [record(time, n) for n, time in enumerate(times)])
        self.assert_summary(index, stored, ["metric"], timedelta(seconds=seconds))

    def test_absurd_values_spoil_only_their_own_group(self, index):
        add(index, FIRST, [record(0, 1.7e308, unit="B", host="bad")] * 3 + [record(0, 2)])
        bad, good = index.summary(ALL, ["host"], None)
        assert (bad["count"], bad["sum"], bad["max"]) == (3, None, 1.7e308)
        assert bad["mean"] in (None, pytest.approx(1.7e308))
        assert (good["sum"], good["p50"]) == (2, 2)

    def test_percentiles_against_a_sorted_list(self, index):
        chance, sequences, groups = random.Random(2), count(FIRST), {}
        for size in (1, 2, 3, 10, 101, 1000, 20_000):
            values = [round(chance.lognormvariate(-3, 1.5), 9) for _ in range(size)]
            groups[f"n{size}"] = sorted(values)
            for half in (values[::2], values[1::2]):
                add(index, next(sequences), [record(0, value, f"n{size}") for value in half])
        rows = list(index.summary(ALL, ["metric"], None))
        assert len(rows) == len(groups)
        for row in rows:
            ordered = groups[row["metric"]]
            for name, share in PERCENTILES.items():
                rank = share * (len(ordered) - 1)
                if self.rank_error:
                    slack = 1 + self.rank_error * len(ordered)
                    assert bisect_left(ordered, row[name]) <= rank + slack
                    assert bisect_right(ordered, row[name]) >= rank - slack
                else:
                    low, high = ordered[math.floor(rank)], ordered[math.ceil(rank)]
                    assert row[name] == pytest.approx(low + (high - low) * (rank % 1), rel=1e-12)

    def test_an_unfinished_query_holds_up_no_write(self, index):
        stored = add(index, FIRST, [record(n) for n in range(6000)])
        reading = index.records(Selection(until=at(6000)))
        seen = [next(reading)]
        add(index, FIRST + 1, [record(7000)])
        index.remove([FIRST + 1])
        rest = threading.Thread(target=seen.extend, args=[reading])
        rest.start()
        rest.join()
        assert seen == stored
