"""The tests of A-REX's hooks again, with this directory's sandbox, which has ARC 7."""

from tests.interop.test_batch_scripts import (  # noqa: F401
    test_each_call_and_step_is_timed_once_and_the_job_fares_the_same,
    test_parsing_the_pbs_servers_log_is_timed,
)
from tests.interop.test_hooked_arex import (  # noqa: F401
    test_jobs_run_and_are_timed_after_the_package_is_removed,
)
