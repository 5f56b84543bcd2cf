"""Every kind of timing, from real jobs on ARC 7."""

import pytest

from tests.arc7.condor import USER, start_condor
from tests.arc7.root import PYTHON
from tests.interop.rigs.sandbox import Sandbox
from tests.interop.rigs.slurm import start_slurm
from tests.interop.timings import Timings, observe

pytestmark = pytest.mark.timeout(1800)


class TestSlurm(Timings):
    @pytest.fixture(scope="class")
    def seen(self, root, tmp_path_factory):
        with Sandbox(root, PYTHON) as sandbox:
            start_slurm(sandbox)
            return observe(sandbox, tmp_path_factory.mktemp("slurm"), "slurm")


class TestCondor(Timings):
    @pytest.fixture(scope="class")
    def seen(self, root, tmp_path_factory):
        with Sandbox(root, PYTHON) as sandbox:
            start_condor(sandbox)
            return observe(sandbox, tmp_path_factory.mktemp("condor"), "condor", user=USER)
