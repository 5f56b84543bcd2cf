"""What the roll-ups must do beside every engine. A subclass gives the fixture `open_store`."""

from datetime import timedelta

import pytest

from perflog.internal.query.filter import matcher
from perfstore.index import Selection
from perfstore.query import fallback
from perfstore.rollups import HOLDING, Version
from tests.perfstore.index.records import at, record, upload, where
from tests.perfstore.rollups.oracle import FIVE_MINUTES, assert_answers, assert_same, building
from tests.support.commands import SAMPLES

ALL = Selection()
HOUR = timedelta(hours=1)


class RollupsContract:
    #: Whether the engine's own percentiles are exact.
    is_exact = True

    @pytest.fixture
    def store(self, open_store, tmp_path):
        with open_store(tmp_path / "data") as store:
            yield store

    def test_an_empty_store_answers_with_nothing(self, store):
        assert store.rollup(ALL, ["host"]) == store.curves(ALL, [], HOUR) == []
        assert store.versions() == store.revisions() == {}
        assert store.condition().notes() == []

    def test_arcs_own_files_are_rolled_up(self, store):
        files = sorted((SAMPLES / "arc6-slurm").glob("*.perflog"))
        stored = [each for file in files for each in upload(store, file.read_bytes())]
        by = ["system", "metric", *HOLDING]
        assert len(assert_answers(store, stored, ALL, by, FIVE_MINUTES)) > 20
        with building():
            assert_answers(store, stored, ALL, by, FIVE_MINUTES, self.is_exact)
        sizes = where("metric = bytestransferred")
        for rows in (store.rollup(sizes, []), store.summary(sizes, [])):
            assert [row["sum"] for row in rows] == [81_000_000]

    def test_a_large_segment_is_rolled_up(self, store):
        stored = upload(store, [record(n, n, queue=f"q{n % 3}") for n in range(7500)])
        for by in ([], ["queue"]):
            assert_answers(store, stored, ALL, by)

    def test_curves_hold_the_rows(self, store):
        upload(store, [record(1800 * n, n, exit=str(n % 3), queue=f"q{n % 2}") for n in range(9)])
        curves = store.curves(ALL, ["queue", "stage"], HOUR)
        expected = fallback.curves(store.rollup(ALL, ["queue", "stage"], HOUR), ["queue", "stage"])
        assert [(*each[:2], *map(list, each[2:])) for each in curves] == [
            (*each[:2], *map(list, each[2:])) for each in expected
        ]
        assert curves[0].labels == {"queue": "q0", "stage": None}
        assert curves[0].time.tolist() == [at(3600 * n).timestamp() for n in range(5)]
        assert curves[0].failed.tolist() == [0, 1, 1, 0, 1]

    def test_lines_without_a_version_get_that_of_their_host(self, store):
        def sample(seconds, version):
            return record(seconds, metric="sample")._replace(version=version)

        work = [record(600 * n, n + 1)._replace(version=None) for n in range(-3, 30)]
        upload(store, [*work, record(0, 5, host="ce2")._replace(version=None)])
        upload(store, [sample(9000, "7"), sample(9300, "6"), sample(12_000, "7")])
        upload(store, [sample(0, "6"), sample(4000, "6")])
        labelled = [each._replace(version="6" if each.time < at(9000) else "7") for each in work]
        labelled.append(record(0, 5, host="ce2")._replace(version=None))

        def check(exact):
            assert store.versions() == {"ce1": [Version(at(0), "6"), Version(at(9000), "7")]}
            assert store.versions(["ce2"]) == {}
            for text, by in (("", ["version", "host"]), (" and not version = '6'", [])):
                assert_answers(store, labelled, where(f"metric = work{text}"), by, HOUR, exact)

        with building():
            check(self.is_exact)
        check(True)

    def test_a_revision_changes_with_its_hosts_records_alone(self, store):
        upload(store, [record(), record(host="ce2")])
        before = store.revisions()
        upload(store, [record(-86_400 * 99)])
        after = store.revisions()
        assert after.keys() == {"ce1", "ce2"}
        assert (after["ce1"] != before["ce1"], after["ce2"] == before["ce2"]) == (True, True)
        assert store.revisions() == after

    def test_a_job_is_found_in_just_the_segments_that_name_it(self, store, monkeypatch):
        ids = [{"jobid": "a;b"}, {"jobid": "17.0"}, {"localid": "17.ce"}, {"localid": "18"}]
        stored = [
            each for n, own in enumerate(ids * 2) for each in upload(store, [record(n, **own)])
        ]
        asked, records = [], store.index.records
        monkeypatch.setattr(
            store.index,
            "records",
            lambda selection, **order: asked.append(selection) or records(selection, **order),
        )
        for text, segments in {
            "jobid = 'a;b'": 2,
            "jobid = 17 and host = ce1": 4,
            "localid ~ '17.*' or localid = 18": 6,
            "jobid = nothing": 0,
            "localid ~ '1*'": None,
            "not jobid = 17": None,
            "localid = 18 or value > 0": None,
        }.items():
            expected = list(filter(matcher(where(text).where), stored))
            assert list(store.records(where(text))) == expected
            hint = asked[-1].segments
            assert (None if hint is None else len(hint)) == segments, text

    def test_absurd_values_spoil_only_their_own_group(self, store):
        upload(store, [record(0, 1.7e308, host="bad")] * 3 + [record(0, 2)])
        bad, good = store.rollup(ALL, ["host"])
        assert (bad["count"], bad["sum"], bad["p50"]) == (3, None, 1.7e308)
        assert_same([good], store.rollup(Selection(hosts=["ce1"]), ["host"]))
        assert (good["sum"], good["p50"]) == (2, 2)
