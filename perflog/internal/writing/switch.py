"""The configuration as a running program sees it: read again every few seconds, never an error."""

from __future__ import annotations

import os
from time import monotonic
from typing import Any, NamedTuple

from perflog.internal.config.fields import read_fields
from perflog.internal.files.directory import read_version
from perflog.internal.writing.guest import deliver_reports, exclusive, report_once

#: In seconds. The promise is that a running program notices a change within ten.
REREAD_AFTER = 4.0

_VARIABLES = ("PERFLOG_DIR", "ARC_CONFIG", "ARC_LOCATION")


class LoggerSettings(NamedTuple):
    """What a logger needs of the configuration."""

    #: `None` when switched off.
    directory: str | None
    host: str | None
    version: str | None


class _Switch:
    def __init__(self) -> None:
        self._settings = LoggerSettings(None, None, None)
        self._expires = float("-inf")
        self._given: dict[str, str] = {}
        self._absolute: dict[str, str] = {}

    def settings(self) -> LoggerSettings:
        if monotonic() >= self._expires:
            with exclusive():
                if monotonic() >= self._expires:
                    self._reread()
            deliver_reports()
        return self._settings

    def notice_environment(self) -> bool:
        """Whether the variables have changed, in which case the settings are read anew."""
        given = {name: value for name in _VARIABLES if (value := os.environ.get(name))}
        if given == self._given:
            return False
        # Resolved once, so that a later `chdir` does not move the directory.
        self._absolute = {name: _absolute(value) for name, value in given.items()}
        self._given, self._expires = given, float("-inf")
        return True

    def _reread(self) -> None:
        self.notice_environment()
        fields = read_fields(None, local=True, environ=self._absolute)
        if not (self._settings.directory and _failed_in_passing(fields)):
            directory = str(fields["directory"]) if fields["enabled"] else None
            version = read_version(fields["directory"]) if directory else None
            self._settings = LoggerSettings(directory, fields["hostname"], version)
        self._expires = monotonic() + REREAD_AFTER
        for problem in fields["problems"]:
            report_once(problem, problem)


def _absolute(path: str) -> str:
    try:
        return os.path.abspath(path)
    except FileNotFoundError:  # The working directory is gone, and so is all that was under it.
        return os.path.join("/proc/self/cwd", path)


def _failed_in_passing(fields: dict[str, Any]) -> bool:
    """Whether a good file could not be read, as when the program is out of descriptors."""
    if fields["enabled"] or fields["arc"].blocks or not fields["problems"]:
        return False
    return os.path.isfile(fields["path"]) and os.access(fields["path"], os.R_OK)


switch = _Switch()
