"""A real A-REX that runs from the hooks' mirror. tests/arc7 runs this test on ARC 7."""

from tests.interop.rigs.arex import PERFLOGDIR, Arex
from tests.interop.rigs.slurm import start_slurm
from tests.perflog.written import records
from tests.support.commands import ROOT

_SILENT_WRITERS = (
    "from perflog.internal.config.load import load_config as load;"
    "from systemdata.arc_writers import arc_writers;"
    "print(*(f'{name}: {why.cause}' for name, why in arc_writers(load()).items() if why),"
    " sep='\\n')"
)


def test_jobs_run_and_are_timed_after_the_package_is_removed(sandbox):
    start_slurm(sandbox)
    ce = Arex(sandbox, "slurm", extra=(ROOT / "etc/arc.conf").read_text())
    sandbox.run("cp", "-r", ROOT / "etc", "/run/package")
    sandbox.write("/etc/default/arc-arex", ". /run/package/arc-arex.sh\n")
    ce.start()
    ce.accept_jobs()
    sandbox.shell("rm -r /run/package")

    sandbox.disturb("sbatch", "ls -l /proc/$$/fd > /dev/shm/descriptors")
    (jobid,) = ce.submit(["echo done"])
    ce.wait_for_state("FINISHED", jobid)
    assert (ce.output(jobid), ce.control_file(jobid, "failed")) == ("done\n", None)
    # A-REX holds the channel open for reading, and must not hand that to the job's user.
    assert "arc-perflog" not in sandbox.path("/dev/shm/descriptors").read_text()
    assert sandbox.run(sandbox.python, "-c", _SILENT_WRITERS).stdout.strip() == ""
    sandbox.shell(f"rm {PERFLOGDIR}/infosys.perflog")
    sandbox.wait_until(f"test -s {PERFLOGDIR}/infosys.perflog", "the provider's next run")

    ce.run("systemdata")
    written = records(sandbox.path(f"{PERFLOGDIR}/backends.perflog"))
    steps = [r.params.get("command", r.metric) for r in written if r.params.get("jobid") == jobid]
    assert sorted(steps) == [
        *("finishedjobprocessingtiming", "jobcreationtiming", "jobsubmissiontiming"),
        *("logscantiming", "sbatch", "scontrol -o", "scontrol -o"),
    ]

    sandbox.shell("kill -STOP $(cat /run/arched-arex.pid)")
    assert "A-REX: A-REX's process is suspended" in (
        sandbox.run(sandbox.python, "-c", _SILENT_WRITERS).stdout
    )
