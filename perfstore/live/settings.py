"""The `--live-metrics` file: how often each metric is refreshed."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomllib

from perflog.internal.errors import UsageError, describe
from perflog.internal.records.metrics import SAMPLED
from perflog.internal.times import parse_duration

DEFAULT_REFRESH = 2.0
MIN_REFRESH = 0.1


_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LiveSettings:
    #: Seconds for every metric that may be fetched. `None` is a static metric.
    refresh: Mapping[str, float | None] = field(
        default_factory=lambda: dict.fromkeys(SAMPLED, DEFAULT_REFRESH)
    )
    #: A second fetch within this many refresh intervals makes the nodes push.
    subscribe_within: float = 2
    #: They stop after this many refresh intervals without a fetch.
    idle_after: float = 3


def parse_settings(text: str) -> LiveSettings:
    """Read the file's text, or raise `ValueError` with the cause."""
    tables = tomllib.loads(text)
    for name, table in tables.items():
        if name not in ("refresh", "demand") or not isinstance(table, dict):
            raise ValueError(f"{name} is not one of the tables [refresh] and [demand]")
    refresh = {name: _refresh(name, value) for name, value in tables.get("refresh", {}).items()}
    factors = {name: _factor(name, value) for name, value in tables.get("demand", {}).items()}
    return LiveSettings({**LiveSettings().refresh, **refresh}, **factors)


def _refresh(metric: str, value: Any) -> float | None:
    if not re.fullmatch(r"[a-z][a-z0-9]{0,63}", metric):
        raise ValueError(f"{metric!r} is not a metric's name, such as loadavg")
    if str(value).lower() == "static":
        return None
    try:
        seconds = parse_duration(str(value)).total_seconds()
    except UsageError as error:
        raise ValueError(f'{metric}: {error}, or "static"') from None
    if seconds < MIN_REFRESH:
        raise ValueError(f"{metric}: the shortest refresh interval is {MIN_REFRESH}s")
    return seconds


def _factor(name: str, value: Any) -> float:
    if name not in ("subscribe_within", "idle_after"):
        raise ValueError(f"[demand] has subscribe_within and idle_after, but no {name}")
    if type(value) not in (int, float) or not 1 <= value <= 1000:
        raise ValueError(f"{name} must be a number from 1 to 1000")
    return float(value)


class SettingsFile:
    """The settings in force. A file that is invalid at the start raises `UsageError`."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._last_error: str | None = None
        self.current = self._read()
        self._warn_of_unknown_metrics()

    def reload(self) -> bool:
        """Take up a change, and tell if there was one. An invalid file changes nothing."""
        try:
            settings = self._read()
        except UsageError as error:
            if str(error) != self._last_error:
                _log.warning("%s; the earlier settings stay in force", error)
            self._last_error = str(error)
            return False
        self._last_error = None
        if settings == self.current:
            return False
        self.current = settings
        _log.info("reloaded %s", self._path)
        self._warn_of_unknown_metrics()
        return True

    def _read(self) -> LiveSettings:
        if self._path is None:
            return LiveSettings()
        try:
            content = self._path.read_bytes()
            return parse_settings(content.decode(json.detect_encoding(content)))
        except OSError as error:
            raise UsageError(f"cannot read {describe(error)}") from error
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{self._path}: {error}") from error

    def _warn_of_unknown_metrics(self) -> None:
        # Not an error, since nodes may run a later version with more probes.
        for metric in sorted(self.current.refresh.keys() - SAMPLED):
            _log.warning("%s: this version's systemdata has no metric %s", self._path, metric)
