"""The vital signs, on ARC 7."""

from tests.interop.test_vitals import *  # noqa: F403
