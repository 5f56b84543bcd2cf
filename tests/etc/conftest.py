from contextlib import closing

import pytest

from tests.support.hooks import Hooks
from tests.systemdata.sampling import script


@pytest.fixture
def hooks(tmp_path):
    """Installed for a Slurm whose `sbatch` succeeds."""
    with closing(Hooks(tmp_path)) as installed:
        script(installed.real_bin / "sbatch", "")
        assert installed.install() == ""
        installed.accept("11e341249869")
        yield installed
