"""A command as a parameter."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence


class CommandLine:
    """Reads as a shell would take it. Worked out only if, and when, a record is written."""

    def __init__(self, command: str | Sequence[object]) -> None:
        self._command = command

    def __str__(self) -> str:
        if isinstance(self._command, (str, bytes, os.PathLike)):
            return _word(self._command)
        return shlex.join(map(_word, self._command))


def _word(word: object) -> str:
    return os.fsdecode(word) if isinstance(word, (bytes, os.PathLike)) else str(word)
