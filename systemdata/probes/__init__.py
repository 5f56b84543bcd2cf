"""Each file here defines `PROBE`, or `probes(config)` if its probes depend on arc.conf."""

from __future__ import annotations

from perflog.internal.config.load import Config
from systemdata.discovery import modules_in
from systemdata.probe import Probe


def all_probes(config: Config) -> list[Probe]:
    """The quick probes come first, so that they measure the host before the slow ones load it."""
    found: list[Probe] = []
    for module in modules_in(__name__):
        found += module.probes(config) if hasattr(module, "probes") else [module.PROBE]
    return sorted(found, key=lambda probe: probe.timeout)
