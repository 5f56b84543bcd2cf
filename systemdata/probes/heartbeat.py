"""How long ago A-REX's main loop last came round."""

from __future__ import annotations

import time
from collections.abc import Iterator

from systemdata.probe import Context, NoDataError, Probe, ProbeError, Value

# A file server's clock may be this far ahead of ours.
_SKEW_SECONDS = 60


def _measure(context: Context) -> Iterator[Value]:
    if context.config.controldir is None:
        raise NoDataError("no A-REX is configured")
    path = context.config.controldir / "gm-heartbeat"
    try:
        touched = path.stat().st_mtime
    except FileNotFoundError:
        raise NoDataError(f"{path} does not exist: A-REX has not run there") from None
    age = time.time() - touched
    if age < -_SKEW_SECONDS:
        raise ProbeError(f"{path} is dated {-age:.0f} s ahead of this host's clock")
    yield Value("arexheartbeat", round(max(0, age), 3), "s", {})


PROBE = Probe("heartbeat", ("arexheartbeat",), _measure)
