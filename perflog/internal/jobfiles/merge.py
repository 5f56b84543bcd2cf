"""Applying a process's updates to the values that a job file holds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from perflog.internal.errors import InvalidValueError
from perflog.internal.jobfiles import toml
from perflog.internal.jobfiles.toml import Value


class Update(NamedTuple):
    """A value for a key, or an amount to add to the one that it has."""

    value: Value
    is_delta: bool = False

    def after(self, earlier: Update | None) -> Update:
        """The one update that does what `earlier` and then this one do."""
        if earlier is None or not self.is_delta:
            return self
        if isinstance(earlier.value, (bool, str)) or isinstance(self.value, str):
            raise InvalidValueError("only a number can be added to")
        total = earlier.value + self.value
        toml.check_value(total)
        return Update(total, earlier.is_delta)


def merge(values: dict[str, Value], updates: Mapping[str, Update]) -> list[str]:
    """Apply in order each update that leaves a valid file, and say why the others were refused."""
    refusals = []
    size = len(toml.dump(values))
    for key, update in updates.items():
        try:
            if key in values:
                value = update.after(Update(values[key])).value
                growth = len(toml.line(key, value)) - len(toml.line(key, values[key]))
            else:
                _check_new_key(key, values)
                value = update.value
                growth = len(toml.line(key, value))
            if size + growth > toml.MAX_FILE:
                raise InvalidValueError(f"a file is at most {toml.MAX_FILE} bytes")
        except InvalidValueError as error:
            refusals.append(f"{key}: {error}")
        else:
            values[key] = value
            size += growth
    return refusals


def _check_new_key(key: str, values: Mapping[str, Value]) -> None:
    if len(values) >= toml.MAX_KEYS:
        raise InvalidValueError(f"a file has at most {toml.MAX_KEYS} keys")
    for other in values:
        if other.startswith(f"{key}.") or key.startswith(f"{other}."):
            raise InvalidValueError(f"{other} exists, and no key can be both a value and a table")
