"""Globs in which only `*` and `?` are special, since the indexes have no `[abc]`."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable


def glob_matcher(pattern: str) -> Callable[[str], bool]:
    """A test of whether a whole text fits `pattern`."""
    match = re.compile(fnmatch.translate(pattern.replace("[", "[[]"))).match
    return lambda text: match(text) is not None
