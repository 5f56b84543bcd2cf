"""The configuration as a running program sees it: read again every few seconds, never an error."""

import os
from time import monotonic
from typing import NamedTuple, Optional

from perflog.internal.config.fields import read_fields
from perflog.internal.files.directory import read_version
from perflog.internal.writing.guest import deliver_reports, exclusive, report_once

#: In seconds. The promise is that a running program notices a change within ten.
REREAD_AFTER = 4.0

_VARIABLES = ("PERFLOG_DIR", "ARC_CONFIG", "ARC_LOCATION")
_OPTIONS = ("enable_perflog_reporting", "perflogdir")


class LoggerSettings(NamedTuple):
    """What a logger needs of the configuration."""

    # Not `str | None`: compiling such an annotation adds a millisecond to the first record.
    directory: Optional[str]  #: `None` when switched off.
    host: Optional[str]
    version: Optional[str]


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
        fields = read_fields(None, local=True, environ=self._absolute, options=_OPTIONS)
        unread = fields["problems"] and not fields["enabled"] and not fields["arc"].blocks
        # A program that is out of descriptors cannot read a good file, and keeps its settings.
        if not (self._settings.directory and unread and os.access(fields["path"], os.R_OK)):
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


switch = _Switch()
