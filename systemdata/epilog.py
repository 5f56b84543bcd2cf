"""The end of a job: its last sample, and then the removal of its files."""

from __future__ import annotations

from pathlib import Path

from perflog.internal.config.load import Config
from perflog.internal.errors import UsageError
from perflog.internal.jobfiles.files import stem_of
from systemdata.probes import jobs
from systemdata.recording import take_sample
from systemdata.sampler import ProbeResult


def finish_job(config: Config, jobid: str) -> list[ProbeResult]:
    """Sample one job and remove its files. Those that were not recorded stay for a later sample."""
    if not jobid:
        raise UsageError("--finish-job needs a job id")
    stem = stem_of(jobid)

    def remove(result: ProbeResult) -> None:
        if result.status == "ok" and result.path:
            jobs.remove_job(Path(result.path), stem)

    return take_sample(config, jobs.probes(config, finishing=stem), then=remove)
