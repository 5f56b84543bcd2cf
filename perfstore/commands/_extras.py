"""Say what to install when a command needs more than a compute element has."""

from __future__ import annotations

import sys
from importlib.util import find_spec

from perflog.internal.errors import PerflogError

_STORE_PYTHON = (3, 11)
_MODULES = {
    "store": (
        "aiohttp",
        "apprise",
        "cachetools",
        "charset_normalizer",
        "duckdb",
        "jinja2",
        "numpy",
        "OpenSSL",
        "plotly",
    ),
    "opensearch": ("opensearchpy",),
}


def require_store(*, opensearch: bool = False) -> None:
    """Raise unless the store can run here. Call it before importing any of the store."""
    # The remedy names the source directory, because pip would look for our name in a registry.
    extra = "opensearch" if opensearch else "store"
    remedy = f"run `pip install '.[{extra}]'` in arc-perflog's source directory"
    if sys.version_info < _STORE_PYTHON:
        found = "{}.{}".format(*sys.version_info)
        raise PerflogError(f"this needs Python 3.11 or later, not {found}: with one, {remedy}")
    if not all(map(find_spec, _MODULES["store"] + _MODULES[extra])):
        raise PerflogError(f"this needs the {extra} extra: {remedy}")
