"""The state of this host and of its publishing, judged as a Nagios check would."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, describe
from perflog.internal.files.directory import UnsafePathError, group_id
from perflog.internal.records.record import Record, format_time
from perflog.internal.records.units import readable
from perforator.backlog import backlog
from perforator.health import Health
from perforator.last_sample import probe_timings
from perforator.logrotate import original_name
from perforator.spool import REASON, Spool
from perforator.strays import strays
from perforator.vitals import QUICK_PROBES, Ailment, ailments, is_arex_stopped
from systemdata.arc_writers import arc_writers

#: In the order of their exit statuses.
STATES = ("ok", "warning", "critical", "unknown")

# Longer than the hour for which a last line with no newline is held back.
_WARNING_AGE = 2 * 3600
_CRITICAL_AGE = 24 * 3600
_CLOCK_SLACK = 300


def condition(config: Config, now: float) -> dict[str, Any]:
    """What `perforator status --format json` prints."""
    if config.enabled:
        group_id(config)  # A run with an unknown group ends before it can record its failure.
    spool, problems = Spool(config.directory), list[str]()
    health = Health.load(spool)
    waiting = backlog(config, now, problems)
    age = max(now - waiting[0].modified, 0) if waiting else 0
    aside = [_aside(spool, path) for path in spool.files_aside()]
    passed_over, timings = strays(config), probe_timings(config)

    critical, warnings = list[str](), list(problems)
    try:
        spool.verify(for_owner=True)
    except UnsafePathError as error:  # A run cannot record this failure in the spool either.
        critical.append(describe(error))
    if health.last_status:
        needs_person = health.last_status == PerflogError.exit_status
        (critical if needs_person else warnings).append(f"the last run failed: {health.last_error}")
    if now - health.last_drop < _CRITICAL_AGE:
        critical.append(f"unpublished data was dropped {_ago(now, health.last_drop)}")
    if config.url and age >= _WARNING_AGE:
        text = f"data has waited for {readable(age, 's')}"
        (critical if age >= _CRITICAL_AGE else warnings).append(text)
    # A live file is always fresh, so its age would never show that nothing rotates it.
    if waiting and not health.last_run:
        warnings.append(
            "perforator has not run yet; it first runs up to 25 min after `perforator enable`"
        )
    elif health.last_run and now - health.last_run >= _WARNING_AGE:
        text = f"perforator last ran {_ago(now, health.last_run)}; check its cron job or timer"
        (critical if now - health.last_run >= _CRITICAL_AGE else warnings).append(text)
    elif health.last_run - now > _CLOCK_SLACK:
        warnings.append(f"the clock has gone back: perforator last ran at {_time(health.last_run)}")
    if aside:
        warnings.append(f"files set aside: {len(aside)}")
    if unknown := [each.path for each in passed_over if not each.is_copy]:
        warnings.append(f"files that will not be published: {len(unknown)}, such as {unknown[0]}")
    if health.other_hosts and now - health.other_hosts_time < _CRITICAL_AGE:
        warnings.append(f"records of {health.other_hosts} were found here; is this host a clone?")
    if health.store_notice:
        warnings.append(f"the store says: {health.store_notice}")
    found = ailments(config, timings, QUICK_PROBES) if config.enabled else []
    if config.enabled:
        # What harms jobs comes before what only holds up their records.
        critical[:0] = (each.summary for each in found if each.severity == "critical")
        warnings[:0] = (each.summary for each in found if each.severity == "warning")
        warnings += _host_troubles(config, timings, found, now)
    else:
        critical, warnings = [], []

    failure = {"time": _time(health.last_error_time), "message": health.last_error}
    return {
        "state": "critical" if critical else "warning" if warnings else "ok",
        "reasons": [reason.removesuffix(".") for reason in critical + warnings],
        "findings": [each._asdict() for each in found],
        "enabled": config.enabled,
        "url": config.url,
        "directory": str(config.directory),
        "backlog": {
            "files": len(waiting),
            "bytes": sum(item.size for item in waiting),
            "age": round(age, 3),
        },
        "last_run": _time(health.last_run),
        "last_success": _time(health.last_success),
        "last_error": failure if health.last_error else None,
        "last_sample": format_time(max(each.time for each in timings)) if timings else None,
        "set_aside": aside,
        "not_published": [{"path": str(each.path), "reason": each.reason} for each in passed_over],
        "dropped": {
            "files": health.dropped_files,
            "bytes": health.dropped_bytes,
            "records": health.dropped_records,
            "last": _time(health.last_drop),
        },
    }


def _host_troubles(
    config: Config, timings: list[Record], found: list[Ailment], now: float
) -> Iterator[str]:
    """What keeps records from being written at all. Each cause is told once."""
    causes = set()
    for name, silence in [] if is_arex_stopped(found, timings) else arc_writers(config).items():
        if silence and silence.remedy and silence.cause not in causes:
            causes.add(silence.cause)
            yield f"{name} is silent: {silence.cause}"
    is_hung = any(each.diagnosis == "filesystem-slow" for each in found)
    for timing in timings:
        params = timing.params
        if params.get("status") == "failed" or (params.get("status") == "timeout" and not is_hung):
            probe = " ".join(filter(None, (params.get("probe"), params.get("path"))))
            yield f"probe {probe}: {params['status']}: {params.get('reason')}"
    sampled = max((timing.time.timestamp() for timing in timings), default=now)
    if now - sampled >= _WARNING_AGE:
        yield f"systemdata last ran {_ago(now, sampled)}; check its cron job or timer"


def _aside(spool: Spool, path: Path) -> dict[str, str]:
    try:
        reason = Path(f"{path}{REASON}").read_text(errors="replace").strip()
    except OSError:
        reason = "the reason was not kept"
    home = spool.intake if original_name(path.name) != path.name else spool.path
    return {
        "path": str(path),
        "reason": reason,
        "requeue": shlex.join(["mv", str(path), f"{home}{os.sep}"]),
    }


def _time(seconds: float) -> str | None:
    return format_time(datetime.fromtimestamp(seconds, timezone.utc)) if seconds else None


def _ago(now: float, then: float) -> str:
    return f"{readable(max(now - then, 0), 's')} ago"
