"""Every kind of timing, from real jobs on ARC 6 with Slurm."""

import pytest

from tests.interop.rigs.sandbox import Sandbox
from tests.interop.rigs.slurm import start_slurm
from tests.interop.timings import Timings, observe

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    with Sandbox() as sandbox:
        start_slurm(sandbox)
        return observe(sandbox, tmp_path_factory.mktemp("arc6"), "slurm")


class TestArc6(Timings):
    pass
