"""Job files as records. Both samplers and the reader share this, so that their answers agree."""

from __future__ import annotations

import base64
import math
from typing import Any, NamedTuple

from perflog.internal.jobfiles import toml
from perflog.internal.jobfiles.files import KINDS
from perflog.internal.records.record import Record

SYSTEM = "jobmon"
BLOB = "jobblob"

_TYPES = {bool: "bool", int: "int", float: "float", str: "string", list: "array"}


class Fact(NamedTuple):
    """A record of system `jobmon`, less its time and origin."""

    metric: str
    params: dict[str, str]
    value: float = 1.0
    unit: str = "count"


def as_blob(kind: str, content: bytes, job: dict[str, str]) -> Fact:
    """A file, unparsed. `job` holds the parameters `jobid` and `uid`."""
    try:
        body = {"text": content.decode()}
    except UnicodeDecodeError:
        body = {"base64": base64.b64encode(content).decode()}
    return Fact(BLOB, {**job, "kind": kind, **body})


def as_facts(kind: str, content: bytes, job: dict[str, str]) -> list[Fact]:
    """One fact for each key of a file. A file that does not parse is a blob, with the error."""
    try:
        values = toml.parse(content)
        return [_fact(kind, key, values[key], job) for key in sorted(values)]
    except ValueError as error:
        blob = as_blob(kind, content, job)
        return [blob._replace(params={**blob.params, "error": str(error)})]


#: No job has a longer id. Each of a blob's thousand records would repeat it.
_MAX_ID = 255


def decode_blob(blob: Record) -> list[Record]:
    """What the TOML sampler would have written in the place of a `jobblob` record."""
    params = blob.params
    if "error" in params or params.get("kind") not in KINDS:
        return [blob]
    try:
        job = {name: params[name] for name in ("jobid", "uid")}
        text = params.get("text")
        content = base64.b64decode(params["base64"]) if text is None else text.encode()
    except (KeyError, ValueError):
        return [blob]
    if max(map(len, job.values())) > _MAX_ID:
        return [blob]
    return [blob._replace(**fact._asdict()) for fact in as_facts(params["kind"], content, job)]


def _fact(kind: str, key: str, value: Any, job: dict[str, str]) -> Fact:
    number = type(value) in (int, float)
    if type(value) is int:
        toml.check_value(value)
    if kind == "progress" and not (number and math.isfinite(value)):
        raise ValueError(f"{key}: progress must be a finite number")
    try:
        text = toml.literal(value) if isinstance(value, (int, float)) else str(value)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    params = {**job, "key": key, "type": _TYPES.get(type(value), "datetime"), "text": text}
    return Fact(f"job{kind}", params, float(value) if kind == "progress" else 1.0)
