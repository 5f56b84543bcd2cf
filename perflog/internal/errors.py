"""Expected failures. Each reads as one line, with its cause and its remedy."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class PerflogError(Exception):
    """Something that needs a person."""

    exit_status = 1


class UsageError(PerflogError, ValueError):
    """A bad argument, filter or configuration."""

    exit_status = 2


class TryLaterError(PerflogError):
    """A failure that is likely to pass by itself, such as a store that is down."""

    exit_status = 75  # EX_TEMPFAIL


class InvalidValueError(ValueError):
    """A caller's value that cannot be recorded. Loggers catch this, and no other `ValueError`."""


def newer_format(path: object, version: object) -> PerflogError:
    return PerflogError(f"{path} has format {version}, from a newer version; upgrade arc-perflog")


def require_errno(error: OSError) -> None:
    """Raise `error` unless a system call did. A signal handler's `TimeoutError` has no errno."""
    if error.errno is None:
        raise error


def checked(convert: Callable[..., T], *values: object) -> T:
    """Call `convert` on a caller's values, and raise `InvalidValueError` if they make it fail.

    A bad value fails in the same way each time. An exception that does not come again is from the
    program's signal handler, and is passed on.
    """
    errors: list[Exception] = []
    while len(errors) < 3:
        try:
            result = convert(*values)
        except TimeoutError:  # Trying again could take as long again.
            raise
        except Exception as error:
            errors.append(error)
        else:
            if errors:
                raise errors[0]
            return result
        if len(errors) == 2 and type(errors[0]) is type(errors[1]):
            # Not `str(error)`, which may be the caller's code and fail in its turn.
            texts = (text for text in errors[0].args[-1:] if type(text) is str)
            raise InvalidValueError(next(texts, type(errors[0]).__name__))
    raise errors[1] if type(errors[0]) is type(errors[2]) else errors[0]


def describe(error: Exception) -> str:
    """An error in words. An OS error is `PATH: reason`, without Python's `[Errno 2]`."""
    if not isinstance(error, OSError):
        return str(error)
    reason = error.strerror or str(error)
    return f"{error.filename}: {reason}" if isinstance(error.filename, str) else reason
