"""Timers for A-REX's job handling, written to `arex.perflog`."""

from __future__ import annotations

from perflog.internal.writing.logger import get_logger
from perflog.internal.writing.timer import Timer

__all__ = [
    "generate_xml",
    "scan_all_jobs",
    "scan_jobs",
    "scan_marks",
    "scan_new_jobs",
    "scan_new_marks",
    "scan_old_jobs",
    "state_change",
]

_log = get_logger("arex")


def state_change(jobid: str, old: str, new: str) -> Timer:
    """Time the processing that takes a job from one state to another."""
    return _log.timer(f"{old}-{new}".upper(), jobid=jobid)


def scan_jobs() -> Timer:
    """Time a scan of one directory for jobs."""
    return _log.timer("SCAN-JOBS")


def scan_new_jobs() -> Timer:
    """Time a scan for new jobs."""
    return _log.timer("SCAN-JOBS-NEW")


def scan_old_jobs() -> Timer:
    """Time a scan for finished jobs."""
    return _log.timer("SCAN-JOBS-OLD")


def scan_all_jobs() -> Timer:
    """Time a scan for all jobs."""
    return _log.timer("SCAN-JOBS-ALL")


def scan_marks() -> Timer:
    """Time a scan of one directory for state change requests."""
    return _log.timer("SCAN-MARKS")


def scan_new_marks() -> Timer:
    """Time a scan for new state change requests."""
    return _log.timer("SCAN-MARKS-NEW")


def generate_xml() -> Timer:
    """Time the generation of XML."""
    return _log.timer("GENERATE-XML")
