"""Every kind of timing, from real jobs on ARC 7."""

import pytest

from tests.arc7.condor import USER, start_condor
from tests.arc7.root import PYTHON
from tests.interop.rigs.sandbox import Sandbox
from tests.interop.rigs.slurm import start_slurm
from tests.interop.timings import Timings, observe

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module", params=["slurm", "condor"])
def seen(request, root, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    with Sandbox(root, PYTHON) as sandbox:
        if request.param == "slurm":
            start_slurm(sandbox)
            return observe(sandbox, directory, "slurm")
        start_condor(sandbox)
        return observe(sandbox, directory, "condor", user=USER)


class TestArc7(Timings):
    pass
