"""Job counts from a running HTCondor pool."""

import perflog
from tests.arc7.condor import USER, start_condor
from tests.interop.rigs.sandbox import HOST

SECOND_SCHEDD = """
OTHER = $(SCHEDD)
OTHER_ARGS = -f -local-name other
OTHER_LOG = $(LOG)/OtherLog
OTHER.SCHEDD_NAME = other
OTHER.SCHEDD_LOG = $(OTHER_LOG)
OTHER.SPOOL = /var/spool/condor-other
OTHER.SCHEDD_ADDRESS_FILE = /var/spool/condor-other/address
OTHER.SCHEDD_DAEMON_AD_FILE = /var/spool/condor-other/ad
DAEMON_LIST = $(DAEMON_LIST) OTHER
"""


def test_the_count_is_of_one_schedd_and_of_the_jobs_that_exist(sandbox, tmp_path):
    def submit(description, *options):
        job = f"executable = /bin/sleep\narguments = 900\n{description}\n"
        user = ["runuser", "-u", USER.partition(":")[0], "--"]
        sandbox.run(*user, "condor_submit", *options, "-", input=job, cwd="/tmp")

    start_condor(sandbox, SECOND_SCHEDD, spools=["/var/spool/condor-other"])
    sandbox.write("/etc/arc.conf", "[lrms]\nlrms = condor\n")
    sandbox.wait_until("condor_status -schedd | grep -q ^other@", "the second schedd")
    submit("queue 1")
    submit("hold = true\nqueue 2")
    submit("requirements = false\nmax_materialize = 3\nqueue 10")
    submit("hold = true\nqueue 20", "-name", f"other@{HOST}")
    states = "condor_q -global -allusers -af JobStatus"
    sandbox.wait_until(f"test $({states} | wc -l) = 26", "the factory's first jobs")
    sandbox.wait_until(f"{states} | grep -qx 2", "a running job")

    printed = tmp_path / "printed"
    printed.write_text(sandbox.run(sandbox.python, "-m", "systemdata", "--print").stdout)
    counts = {r.params["state"]: r.value for r in perflog.read(printed) if r.metric == "batchjobs"}
    assert counts == {"RUNNING": 1, "HELD": 2, "PENDING": 3}
