from perfstore.index import Selection
from perfstore.query.jobs import ended_jobs, storage_use
from perfstore.store import Store
from tests.perfstore.index.records import record, upload


def test_a_job_counts_once_on_its_host_and_its_storage_records_make_one_row(tmp_path):
    moved = {"jobid": "a", "storage": "se1", "direction": "upload"}
    with Store(tmp_path / "data") as store:
        upload(
            store,
            [
                record(10, 5, "jobturnaround", jobid="a", finishstate="failed"),
                record(20, 15, "jobturnaround", jobid="a", finishstate="completed"),
                record(15, 7, "jobturnaround", host="ce2", jobid="a", finishstate="cancelled"),
                record(10, 2, "storagefailures", "count", **moved),
                record(20, 3, "storagetime", **moved),
                record(20, 900, "storagebytes", "B", **moved),
            ],
        )
        jobs, is_cut = ended_jobs(store, Selection())
        use = storage_use(store, Selection())
    assert jobs.param("finishstate").tolist() == ["cancelled", "completed"]
    assert not is_cut
    assert use.rows.param("storage").tolist() == ["se1", "se1"]
    assert {metric: column.tolist() for metric, column in use.amounts.items()} == {
        "storagetime": [0, 3],
        "storagebytes": [0, 900],
        "storagefiles": [0, 0],
        "storagefailures": [2, 0],
    }
