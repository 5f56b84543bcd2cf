"""Whether A-REX's process runs, and how often it is meant to wake."""

from __future__ import annotations

from collections.abc import Iterator

from systemdata.probe import Context, NoDataError, Probe, Value
from systemdata.running_arex import find_arex, wakeup_period


def _measure(context: Context) -> Iterator[Value]:
    config = context.config
    if config.controldir is None:
        raise NoDataError("no A-REX is configured")
    settings = config.arc
    if "arex" in settings.blocks:  # ARC 5's process is not looked for.
        try:
            arex = find_arex(config)
        except PermissionError:
            pass  # Only root can tell. The heartbeat still shows whether it works.
        else:
            suspended = bool(arex and arex.is_suspended)
            running = bool(arex and not suspended)
            yield Value("arexprocess", int(running), "count", {"state": "running"})
            yield Value("arexprocess", int(suspended), "count", {"state": "suspended"})
            settings = arex.settings if arex else settings
    yield Value("wakeupperiod", wakeup_period(settings), "s", {})


PROBE = Probe("arex", ("arexprocess", "wakeupperiod"), _measure)
