"""What a node pushes. Any host with a certificate can send this, so nothing in it is trusted.

    {"loadavg": {"status": "ok", "unit": "count",
                 "instances": [{"params": {"period": "1m"}, "value": 0.5}]},
     "batchjobs": {"status": "error", "error": "squeue timed out"}}

A push has no place for a node's name, which comes from the certificate alone.
"""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from perflog.internal.errors import UsageError
from perflog.internal.records.units import UNITS

MAX_INSTANCES = 1000
#: Of one metric's instances, in bytes of JSON. They stay in memory, and go to every client.
MAX_SIZE = 2**17

_MAX_ERROR = 300
_MAX_VALUE = 1e100  # So that no sum overflows.


class Instance(NamedTuple):
    """One disk, interface or the like, told from the others by its parameters."""

    params: dict[str, str]
    value: float


class Reading(NamedTuple):
    """One node's answer for one metric."""

    #: `ok`, `error` or `unsupported`.
    status: str
    unit: str | None = None
    instances: tuple[Instance, ...] = ()
    #: Why there are no instances or, with `ok`, why some are missing.
    error: str | None = None


def parse_push(body: bytes) -> dict[str, Reading]:
    """The reading for each metric, or a `UsageError`."""
    try:
        readings = json.loads(body)
    except (ValueError, RecursionError):
        readings = None
    if not isinstance(readings, dict):
        raise UsageError("a push must be a JSON object with a reading for each metric")
    return {metric: _reading(fields) for metric, fields in readings.items()}


def _reading(fields: Any) -> Reading:
    status = fields.get("status") if isinstance(fields, dict) else None
    error = str(fields["error"])[:_MAX_ERROR] if status and fields.get("error") else None
    if status in ("error", "unsupported"):
        return Reading(status, error=error)
    if status == "ok" and isinstance(instances := fields.get("instances"), list):
        if len(instances) > MAX_INSTANCES:
            return Reading("error", error=f"more than {MAX_INSTANCES} instances")
        if not instances:
            return Reading(status, error=error)
        if fields.get("unit") in UNITS:
            checked = tuple(map(_instance, instances))
            if len(json.dumps(checked)) > MAX_SIZE:
                return Reading("error", error=f"more than {MAX_SIZE >> 10} KiB of instances")
            return Reading(status, fields["unit"], checked, error)
    raise UsageError("a reading must be ok with a unit and instances, an error, or unsupported")


def _instance(fields: Any) -> Instance:
    if isinstance(fields, dict) and isinstance(params := fields.get("params"), dict):
        value: Any = fields.get("value")
        is_finite = type(value) in (int, float) and abs(value) <= _MAX_VALUE
        if is_finite and all(isinstance(text, str) for text in params.values()):
            return Instance(params, float(value))
    raise UsageError("an instance must have parameters that are text, and a finite value")
