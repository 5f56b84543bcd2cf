"""What the sampler of release 0.3.0 remembered is carried on from.

The samples are never made again. They stand for the files that sites already have.
"""

import json
import os
from contextlib import closing
from types import SimpleNamespace

from systemdata import state
from systemdata.probes import unfinished
from tests.support.commands import SAMPLES
from tests.support.hooks import Hooks
from tests.systemdata import test_jobstages, test_unfinished
from tests.systemdata.sampling import configure
from tests.systemdata.test_recording import runs
from tests.systemdata.test_vital_probes import changed

SAMPLE = SAMPLES / "sampler-1"


def restore(probe, directory):
    """Put a probe's journal in a perflog directory. The sample's host had its files in /tmp/ce1."""
    text = (SAMPLE / f"{probe}.json").read_text().replace("/tmp/ce1", str(directory.parent))
    directory.mkdir(0o750, exist_ok=True)
    (directory / f".{probe}.json").write_text(text)
    return json.loads(text)["state"]


def test_only_what_has_changed_since_is_named(tmp_path):
    restore("changes", tmp_path / "perfdata")
    found = changed(tmp_path, "[lrms]\nlrms = slurm\n[queue:a]\ncomment = x\n")
    assert found == ["reboot", "[custom:perflog] perflogdir", "[lrms] lrms"]


def test_a_recorded_job_comes_again_only_when_it_is_resumed(tmp_path):
    ce = test_jobstages.Element(tmp_path, 7)
    accepted = ce.database.run("job", ago=900, status=2)
    ce.database.accept("later")
    restore("jobstages", ce.config.directory)
    ce.database.execute("UPDATE AAR SET EndTime = ? WHERE JobID = 'job'", [accepted + 500])
    ce.database.describe("job", accepted, events="FINISHING 400, FINISHED 500")
    assert ce.newly_recorded() == ["job"]
    stages = [r.params["stage"] for r in ce.records("arex") if r.metric == "jobstage"]
    assert "stageout" in stages and "stagein" not in stages


def test_a_job_keeps_its_age_and_its_batch_id_is_not_recorded_again(tmp_path, monkeypatch):
    monkeypatch.setattr(unfinished, "time", SimpleNamespace(time=lambda: test_unfinished.NOW))
    ce = test_unfinished.Element(tmp_path, 7)
    restore("unfinished", ce.config.directory)
    for jobid, localid in (("job000000001", 7), ("job000000002", 8)):
        ce.put(jobid, "INLRMS", 1, local=f"localid={localid}\n")
    assert ce.sample().oldest["INLRMS"] == 5000
    assert ce.submitted() == [("job000000002", "8", 1)]


def test_a_killed_runs_record_of_a_job_user_is_written_once(tmp_path):
    with closing(Hooks(tmp_path)) as hooks:
        (hooks.real_bin / "sbatch").touch(0o755)
        hooks.install()
        (name,) = restore("jobusers", hooks.perf)["recorded"]
        (hooks.channel / "collected" / name).write_text("read before the kill\n")
        assert [(r.params.get("jobid"), r.value) for r in hooks.drain()] == [("a", 0.384)]


def test_a_probes_state_is_read_until_the_next_boot(tmp_path, monkeypatch):
    (tmp_path / "boot").write_text("the sample's boot")
    monkeypatch.setattr(state, "_BOOT_ID", tmp_path / "boot")
    config = configure(tmp_path)
    assert runs(config) == 1
    kept = config.directory / f".systemdata-{os.geteuid()}/counter.json"
    kept.write_bytes((SAMPLE / "counter.json").read_bytes())
    assert runs(config) == 3
