"""Everything that publishing needs, tried in turn. Nothing here changes a file."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator
from functools import partial

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, describe
from perforator.checks.configuration import check_configuration, check_zone
from perforator.checks.directory import check_directory
from perforator.checks.messages import check_messages
from perforator.checks.result import Check, failure
from perforator.checks.store import check_ca_directory, check_certificate, check_key, check_store
from perforator.enabling.schedule import idle_schedules
from perforator.last_sample import probe_timings
from perforator.vitals import ALL_PROBES, DEADLINE_SECONDS, ailments, is_arex_stopped
from systemdata.arc_writers import Silence, arc_writers
from systemdata.detached import run_detached


def run_checks(config: Config, *, send_test: bool = False) -> Iterator[Check]:
    """The result of each step. A step is skipped if one that it depends on has failed."""
    yield from check_configuration(config)
    if not config.enabled:
        return
    # This forks, so it comes before the connection to the store starts any thread.
    of_host = list(_attempt("ARC", _host, config))
    yield from _attempt("directory", check_directory, config)
    yield from (Check("warning", "schedule", text) for text in idle_schedules())
    if config.url:
        yield from check_zone(config)
        steps = (
            ("certificate", check_certificate),
            ("key", check_key),
            ("CA directory", check_ca_directory),
        )
        needed = [check for topic, step in steps for check in _attempt(topic, step, config)]
        yield from needed
        if not any(check.exit_status for check in needed):
            yield from _attempt("store", check_store, config)
    if config.mail or config.notify or send_test:
        yield from _attempt("messages", partial(check_messages, send_test=send_test), config)
    yield from of_host


def _attempt(
    topic: str, step: Callable[[Config], Iterator[Check]], config: Config
) -> Iterator[Check]:
    try:
        yield from step(config)
    except PerflogError as error:
        yield failure(topic, str(error), error.exit_status)
    except OSError as error:
        remedy = "; run this as root" if error.errno == errno.EACCES else ""
        yield failure(topic, describe(error) + remedy)


def _host(config: Config) -> Iterator[Check]:
    """The vital signs, and then ARC's writers. Publishing needs neither, so nothing here fails."""
    timings = probe_timings(config)
    found = run_detached(lambda: ailments(config, timings, ALL_PROBES), DEADLINE_SECONDS)
    for each in found:
        is_told = each.diagnosis == "clock" or each.params.get("path") == str(config.cert)
        if not (config.url and is_told):
            verdict = "note" if each.severity == "notice" else each.severity
            yield Check(verdict, each.diagnosis, f"{each.summary} {each.advice}")
    if not is_arex_stopped(found, timings):
        yield from _arc(config)


def _arc(config: Config) -> Iterator[Check]:
    """Each part that writes, and each cause of silence once, with the parts that it silences."""
    silent: dict[Silence, list[str]] = {}
    for name, silence in arc_writers(config).items():
        if silence is None:
            yield Check("ok", "ARC", f"{name} is writing")
        else:
            silent.setdefault(silence, []).append(name)
    for (cause, remedy, _), names in silent.items():
        text = f"no timings from {', '.join(names)}: {cause}"
        yield Check("warning", "ARC", f"{text}; {remedy}") if remedy else Check("note", "ARC", text)
