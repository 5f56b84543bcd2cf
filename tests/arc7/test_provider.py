"""The provider's tests, on ARC 7."""

from tests.interop.test_provider import *  # noqa: F403
