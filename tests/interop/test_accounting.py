"""A real A-REX takes jobs while its accounting database is read without a pause.

tests/arc7 runs this test on ARC 7.
"""

from collections import Counter

from tests.interop.rigs.arex import CONTROLDIR, FILES_URL, PERFLOGDIR, Arex
from tests.perflog.written import records
from tests.support.commands import ROOT

JOBS = 6

# One process and one probe, since the command spends most of its time on other things. The run
# with no state reads every ended job, as a first run does. Queries are drawn out, as a large
# database would do: a reader that locked would then wedge A-REX within a few jobs.
_LOOP = """
import os, sqlite3, time
from perflog.internal.config.load import load_config
from systemdata.probes.jobstages import probes
from systemdata.recording import take_sample
from systemdata.sampler import Sampler
def slow_connect(*args, connect=sqlite3.connect, **options):
    connection = connect(*args, **options)
    connection.set_progress_handler(lambda: time.sleep(0.0005), 20)
    return connection
sqlite3.connect = slow_connect
config = load_config()
while not os.path.exists("/run/stop"):
    for result in (*take_sample(config, probes(config)), *Sampler(config, probes(config)).sample()):
        assert result.status == "ok", result
    time.sleep(0.002)
"""


def test_arc_keeps_every_job_and_so_do_we(sandbox):
    def run_jobs(count):
        # A job whose input is missing fails at once, with no wait for ARC's scanner.
        jobids = ce.submit(*[["true", f"{FILES_URL}/absent"]] * count)
        ce.wait_for_state("FINISHED", *jobids)
        return jobids

    def wait_for_records():
        count = f"$(grep -c jobturnaround {PERFLOGDIR}/arex.perflog)"
        sandbox.wait_until(f"test {count} -ge {len(jobids)}", "every job's stages")

    ce = Arex(sandbox, extra=(ROOT / "etc/arc.conf").read_text())
    ce.start()
    ce.accept_jobs()
    jobids = run_jobs(1)  # A-REX makes the database for its first job.
    sandbox.wait_until(f"grep -qs FINISHED {CONTROLDIR}/accounting/*.db", "the database")
    loop = sandbox.start("loop", sandbox.python, "-c", _LOOP)
    jobids += run_jobs(JOBS)
    wait_for_records()
    (path,) = sandbox.path(f"{CONTROLDIR}/accounting").glob("*.db")
    assert path.read_bytes()[18] == 1, "A-REX alone keeps a rollback journal"

    # arcctl turns the database to WAL mode. Its own lock could wedge A-REX, so that is stopped.
    ce.stop()
    sandbox.shell(f"{ce.accounting} stats")
    assert path.read_bytes()[18] == 2
    ce.start()
    jobids += run_jobs(JOBS)
    wait_for_records()
    sandbox.write("/run/stop", "")
    assert loop.wait(60) == 0, sandbox.logs()
    ce.stop()

    database = f"{CONTROLDIR}/accounting/{path.name}"
    ended = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]))"
    query = "SELECT JobID FROM AAR JOIN JobEvents USING (RecordID) WHERE EventKey = 'FINISHED'"
    kept = sandbox.run(sandbox.python, "-c", ended, database, query).stdout
    assert [jobid for jobid in jobids if jobid not in kept] == []
    written = records(sandbox.path(f"{PERFLOGDIR}/arex.perflog"))
    for kind in (("jobturnaround", None), ("jobstage", "stagein")):
        found = (r.params["jobid"] for r in written if (r.metric, r.params.get("stage")) == kind)
        assert Counter(found) == Counter(jobids)
