"""The accounting database is read without harm on ARC 7 too."""

from tests.interop.test_accounting import test_arc_keeps_every_job_and_so_do_we  # noqa: F401
