"""The probes, one to a file."""

from __future__ import annotations

from perflog.internal.config.load import Config
from systemdata.probe import Probe
from systemdata.probes import (
    arcjobs,
    arcversion,
    batchjobs,
    controldirfiles,
    cpu,
    cpuinfo,
    disk,
    jobs,
    load,
    memory,
    network,
    opsys,
    processes,
    transfers,
)


def all_probes(config: Config) -> list[Probe]:
    """In the order in which they run: the host is measured before the sampler has loaded it."""
    return [
        load.PROBE,
        cpu.PROBE,
        memory.PROBE,
        network.PROBE,
        processes.PROBE,
        opsys.PROBE,
        cpuinfo.PROBE,
        arcversion.PROBE,
        *disk.probes(config),
        transfers.PROBE,
        arcjobs.PROBE,
        batchjobs.PROBE,
        controldirfiles.PROBE,
        *jobs.probes(config),
    ]
