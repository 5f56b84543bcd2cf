"""Real Grid Engine jobs and array tasks each get files of their own."""

import shlex

from perflog import jobmon
from tests.interop.rigs import gridengine
from tests.support.commands import argv


def test_each_task_has_its_own_progress(sandbox):
    gridengine.start_gridengine(sandbox)
    add = shlex.join(map(str, argv("perflog", "job", "add", "runs")))
    qsub = "qsub -sync y -b y -shell no -o /dev/null -e /var/log/job.err -wd /"
    sandbox.shell(f"{qsub} -t 9-10 {add}; {qsub} {add}", env=gridengine.ENVIRONMENT)
    files = sandbox.path("/dev/shm/jobmon").glob("*.progress")
    assert {file.stem: jobmon.read(file)["runs"] for file in files} == {"1.9": 1, "1.10": 1, "2": 1}
