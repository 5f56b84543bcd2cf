"""Expected failures. Each reads as one line, with its cause and its remedy."""

from __future__ import annotations


class PerflogError(Exception):
    """Something that needs a person."""

    exit_status = 1


class UsageError(PerflogError, ValueError):
    """A bad argument, filter or configuration."""

    exit_status = 2


class TryLaterError(PerflogError):
    """A failure that is likely to pass by itself, such as a store that is down."""

    exit_status = 75  # EX_TEMPFAIL


def describe(error: OSError) -> str:
    """Word an OS error as `PATH: reason`, without Python's `[Errno 2]`."""
    reason = error.strerror or str(error)
    return f"{error.filename}: {reason}" if isinstance(error.filename, str) else reason
