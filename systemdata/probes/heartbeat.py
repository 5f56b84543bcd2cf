"""How long ago A-REX's main loop last came round."""

from __future__ import annotations

from collections.abc import Iterator

from systemdata.controldir import heartbeat_age
from systemdata.probe import Context, NoDataError, Probe, ProbeError, Value

# A file server's clock may be this far ahead of ours.
_SKEW_SECONDS = 60


def _measure(context: Context) -> Iterator[Value]:
    age = heartbeat_age(context.controldir)
    if age is None:
        raise NoDataError(f"{context.controldir} has no gm-heartbeat: A-REX has not run there")
    if age < -_SKEW_SECONDS:
        raise ProbeError(f"A-REX's heartbeat is dated {-age:.0f} s ahead of this host's clock")
    yield Value("arexheartbeat", round(max(0, age), 3), "s", {})


PROBE = Probe("heartbeat", ("arexheartbeat",), _measure)
