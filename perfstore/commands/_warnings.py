"""Passing on what the store says about its answers."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from perflog.internal.cli.program import say, warn
from perflog.internal.errors import PerflogError
from perflog.internal.query.slips import why_empty


@contextmanager
def collecting_warnings() -> Iterator[list[Warning]]:
    """Yield a list that holds the store's warnings, each once, when the block has ended."""
    from perfstore.client._warnings import HintWarning, StoreWarning, UnjudgedWarning

    found: list[Warning] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", StoreWarning)
        warnings.simplefilter("ignore", HintWarning)  # The options have already told of slips.
        warnings.simplefilter("ignore", UnjudgedWarning)  # It is a part of the answer.
        yield found
    # With --data and --local the store runs in this process, and its libraries may warn too.
    own = (each.message for each in caught if isinstance(each.message, StoreWarning))
    found += {str(warning): warning for warning in own}.values()


@contextmanager
def telling_warnings() -> Iterator[None]:
    """Print the store's warnings after the answer, and end with status 1 if it is incomplete."""
    from perfstore.client._warnings import IncompleteWarning

    with collecting_warnings() as found:
        yield
    warn(*map(str, found))
    if any(isinstance(warning, IncompleteWarning) for warning in found):
        raise PerflogError("the answer may be incomplete")


def tell_of_no_match(where: str | None) -> None:
    warn(*why_empty(where))
    say("no records match")
