import os
import signal
import time

import pytest

from perflog.internal.errors import PerflogError, TryLaterError, UsageError
from systemdata.detached import run_detached

# Other tests leave threads behind in this process. The command has none when it forks.
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def test_the_result_comes_from_another_process():
    pid, large = run_detached(lambda: (os.getpid(), "x" * 10**6), 60)
    assert (pid != os.getpid(), len(large)) == (True, 10**6)


def test_an_expected_error_keeps_its_kind():
    def work():
        raise UsageError("no such group")

    with pytest.raises(UsageError, match="no such group"):
        run_detached(work, 60)


def test_a_fault_keeps_its_traceback():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run_detached(lambda: 1 / 0, 60)


def test_work_that_hangs_or_is_killed_is_reported():
    with pytest.raises(TryLaterError, match="no sample"):
        run_detached(lambda: time.sleep(600), 0.2)
    with pytest.raises(PerflogError, match="was killed"):
        run_detached(lambda: os.kill(os.getpid(), signal.SIGKILL), 60)
