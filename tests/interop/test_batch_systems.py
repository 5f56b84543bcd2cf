"""Job counts from real batch systems. Slurm under load is in test_arex.py."""

import perflog
from tests.interop.rigs import gridengine
from tests.interop.rigs.slurm import start_slurm
from tests.support.commands import argv


def sample(sandbox, tmp_path):
    """The status of the probe, and its counts."""
    (tmp_path / "sample").write_text(sandbox.run(*argv("systemdata", "--print")).stdout)
    records = list(perflog.read(tmp_path / "sample"))
    (status,) = (r.params["status"] for r in records if r.params.get("probe") == "batchjobs")
    return status, {r.params["state"]: r.value for r in records if r.metric == "batchjobs"}


def test_grid_engine(sandbox, tmp_path):
    gridengine.start_gridengine(sandbox)
    options = f"sge_root = {gridengine.SGE_ROOT}\nsge_bin_path = {gridengine.BIN}"
    sandbox.write("/etc/arc.conf", f"[lrms]\nlrms = sge\n{options}\n")
    inside = {"env": gridengine.ENVIRONMENT}
    assert sample(sandbox, tmp_path) == ("ok", {"PENDING": 0, "RUNNING": 0})

    qsub = "qsub -b y -shell no -o /dev/null -e /dev/null -wd /"
    sandbox.shell(f"{qsub} -t 1-5 /bin/sleep 900; {qsub} -h /bin/true", **inside)
    sandbox.wait_until("test $(qstat -s r | grep -c ' r ') = 2", "two running tasks", **inside)
    sandbox.shell("qmod -sj 1.1", **inside)
    expected = {"PENDING": 3, "RUNNING": 1, "SUSPENDED": 1, "HELD": 1}
    assert sample(sandbox, tmp_path) == ("ok", expected)

    sandbox.shell("qconf -km", **inside)
    sandbox.wait_until("! qstat", "sge_qmaster to end", **inside)
    assert sample(sandbox, tmp_path) == ("failed", {})


def test_slurm_idle_and_then_hanging(sandbox, tmp_path):
    start_slurm(sandbox)
    sandbox.write("/etc/arc.conf", "[lrms]\nlrms = slurm\n")
    assert sample(sandbox, tmp_path) == ("ok", {"PENDING": 0, "RUNNING": 0})

    sandbox.shell("kill -STOP $(cat /run/slurmctld.pid)")
    assert sample(sandbox, tmp_path) == ("timeout", {})
    assert "squeue" not in sandbox.shell("ps -e -o stat=,comm= | grep -v ^Z")
