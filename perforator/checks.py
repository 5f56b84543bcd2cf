"""Everything that publishing needs, tried in turn. Nothing here changes a file."""

from __future__ import annotations

import difflib
import errno
import os
import ssl
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from perflog.internal.config.arcconf import OWN_BLOCK
from perflog.internal.config.load import OPTIONS, Config
from perflog.internal.errors import PerflogError, UsageError, describe
from perflog.internal.files.directory import group_id
from perflog.internal.net.certificates import read_ca_directory
from perflog.internal.net.credentials import current_certificate, load_key, trusting
from perflog.internal.records.units import readable
from perforator.backlog import backlog
from perforator.spool import Spool
from perforator.upload import connect, store_refusal
from systemdata.arc_writers import arc_writers

_EXPIRY_WARNING = timedelta(days=30)
_CLOCK_WARNING_SECONDS = 10
_CLOCK_FAILURE_SECONDS = 300
_DEADLINE_SECONDS = 30
#: Where ARC 6 and 7 tell their own writers the directory.
_ARC_BLOCKS = ("common/perflog", "monitoring/perflog")


class Check(NamedTuple):
    #: `ok`, `note`, `warning` or `FAILED`.
    verdict: str
    topic: str
    text: str
    exit_status: int = 0


def run_checks(config: Config) -> Iterator[Check]:
    """The result of each step. A step is skipped if one that it depends on has failed."""
    yield from _configuration(config)
    if not config.enabled:
        return
    yield from _attempt("directory", _directory, config)
    if config.url:
        steps = (("certificate", _certificate), ("key", _key), ("CA directory", _ca_directory))
        needed = [check for topic, step in steps for check in _attempt(topic, step, config)]
        yield from needed
        if not any(check.exit_status for check in needed):
            yield from _attempt("store", _store, config)
    yield from _attempt("ARC", _arc, config)


def _attempt(
    topic: str, step: Callable[[Config], Iterator[Check]], config: Config
) -> Iterator[Check]:
    try:
        yield from step(config)
    except PerflogError as error:
        yield _failure(topic, str(error), error.exit_status)
    except OSError as error:
        remedy = "; run this as root" if error.errno == errno.EACCES else ""
        yield _failure(topic, describe(error) + remedy)


def _failure(topic: str, text: str, status: int = PerflogError.exit_status) -> Check:
    return Check("FAILED", topic, text, status)


def _configuration(config: Config) -> Iterator[Check]:
    topic = "configuration"
    faults = [*config.problems, *_stray_options(config)]
    for fault in faults:
        yield _failure(topic, fault, UsageError.exit_status)
    for line in config.arc.unreadable:
        yield Check("warning", topic, line)
    if config.path is None:
        yield Check("warning", topic, "there is no arc.conf; create /etc/arc.conf, or name one")
    elif not faults:
        yield Check("ok", topic, str(config.path))
    in_common = sorted(OPTIONS.keys() & config.arc.blocks.get("common", {}).keys())
    if in_common and "arex" in config.arc.blocks:
        text = f"ARC 6 and 7 refuse to start with {', '.join(in_common)} in [common]"
        yield Check("warning", topic, f"{text}; use [{OWN_BLOCK}]")
    if not config.enabled:
        remedy = f"set enable_perflog_reporting = yes in [{OWN_BLOCK}]"
        yield Check("warning", "switch", f"switched off, so nothing else is checked; {remedy}")
        return
    yield Check("ok", "switch", "reporting is on")
    if not config.url and not any("perflog_url" in problem for problem in config.problems):
        text = "there is no perflog_url, so nothing is published; set it to the store's address"
        yield Check("warning", "store", text)


def _stray_options(config: Config) -> Iterator[str]:
    """Options that are meant for us, but that we never read."""
    for block, options in config.arc.blocks.items():
        for option in options:
            if block in (OWN_BLOCK, "common"):
                # Among ARC's own options, only a near miss can be taken for one of ours.
                likeness = 0.6 if block == OWN_BLOCK else 0.85
                like = difflib.get_close_matches(option.lower(), OPTIONS, 1, likeness)
                is_for_us = like or block == OWN_BLOCK or "perflog" in option.lower()
                if is_for_us and option not in OPTIONS:
                    remedy = f"did you mean {like[0]}?" if like else "remove it"
                    yield f"[{block}] has no option {option}; {remedy}"
            elif option in OPTIONS and not (option == "perflogdir" and block in _ARC_BLOCKS):
                yield f"{option} is not read from [{block}]; move it to [{OWN_BLOCK}]"


def _directory(config: Config) -> Iterator[Check]:
    path = config.directory
    group_id(config)
    if not os.path.lexists(path):
        parent = next(filter(os.path.exists, path.parents))
        if not os.path.isdir(parent) or not os.access(parent, os.W_OK | os.X_OK):
            raise PerflogError(f"{path} cannot be made in {parent}; make it, or change perflogdir")
        yield Check("ok", "directory", f"{path} will be made by whoever writes first")
        return
    Spool(path).verify()
    if not os.access(path, os.W_OK | os.X_OK):
        raise PerflogError(f"{path} is read-only; chmod it to 0750, or mount it for writing")
    problems: list[str] = []
    backlog(config, time.time(), problems)
    status = path.stat()
    described = f"{path}, uid {status.st_uid}, mode {stat.S_IMODE(status.st_mode):04o}"
    yield Check("ok", "directory", described)
    yield from (_failure("directory", problem) for problem in problems)


def _certificate(config: Config) -> Iterator[Check]:
    certificate = current_certificate(config.cert)
    text = f"{certificate.subject}, valid until {certificate.not_after:%Y-%m-%d}"
    if certificate.not_after - datetime.now(timezone.utc) < _EXPIRY_WARNING:
        yield Check("warning", "certificate", f"{text}; renew {config.cert} before it expires")
    else:
        yield Check("ok", "certificate", text)


def _key(config: Config) -> Iterator[Check]:
    try:
        current_certificate(config.cert)
    except PerflogError:
        return  # Reported above, and there is nothing to match the key with.
    load_key(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), config.cert, config.key)
    if config.key.stat().st_mode & stat.S_IROTH:
        yield Check("warning", "key", f"every user can read {config.key}; chmod it to 0400")
    else:
        yield Check("ok", "key", f"{config.key} matches the certificate")


def _ca_directory(config: Config) -> Iterator[Check]:
    trusting(config.cert_dir)
    directory = read_ca_directory(config.cert_dir)
    for problem in directory.problems:
        yield Check("warning", "CA directory", f"{problem}; reinstall or remove that file")
    count = len(list(directory))
    if not count:
        raise PerflogError(
            f"{config.cert_dir} holds no CA under a name like 1f0e8352.0; "
            "install the IGTF CAs, or run `openssl rehash` on it"
        )
    yield Check("ok", "CA directory", f"{config.cert_dir}, {count} CA{'s' * (count > 1)}")


def _store(config: Config) -> Iterator[Check]:
    with connect(config) as session:
        try:
            response = session.get(f"{config.url}/v1/whoami", timeout=_DEADLINE_SECONDS)
        except PerflogError as error:
            if ";" in str(error):
                raise
            raise type(error)(
                f"{error}; check perflog_url and the firewall, and that the store is running"
            ) from error
    # Even a refusal tells the time, and a wrong clock may be its cause.
    yield from _clock(response.headers.get("Date"), time.time())
    for doubt in session.context.doubts:
        text = f"{doubt}, so a revoked store would go unnoticed; run fetch-crl"
        yield Check("warning", "CA directory", text)
    if response.status_code != 200:
        raise store_refusal(response)
    rights = {}
    with suppress(ValueError, TypeError):
        rights = dict(response.json())
    if "upload" not in rights:
        raise PerflogError(f"{config.url} does not answer as a perfstore does; check perflog_url")
    if not rights["upload"]:
        raise PerflogError(
            f"{config.url} takes no uploads from {rights.get('subject')}, a {rights.get('kind')}'s "
            "certificate; set perflog_cert and perflog_key to the host's"
        )
    yield Check("ok", "store", f"{config.url} takes uploads from {rights.get('name')}")
    for warning in rights.get("warnings") or ():
        yield Check("note", "store", f"at the store, {warning}")


def _clock(date: str | None, now: float) -> Iterator[Check]:
    try:
        # The header is cut down to whole seconds.
        ahead = now - parsedate_to_datetime(date or "").timestamp() - 0.5
    except (TypeError, ValueError, OverflowError):
        yield Check("note", "clock", "the store does not tell its time")
        return
    if abs(ahead) < _CLOCK_WARNING_SECONDS:
        yield Check("ok", "clock", f"within {_CLOCK_WARNING_SECONDS} s of the store's")
        return
    way = "ahead of" if ahead > 0 else "behind"
    text = f"{readable(abs(ahead), 's')} {way} the store's; keep both right with NTP"
    if abs(ahead) < _CLOCK_FAILURE_SECONDS:
        yield Check("warning", "clock", text)
    else:
        yield _failure("clock", text)


def _arc(config: Config) -> Iterator[Check]:
    for name, silence in arc_writers(config):
        if silence is None:
            yield Check("ok", "ARC", f"{name} is writing")
        elif silence.remedy is None:
            yield Check("note", "ARC", f"{name} is silent: {silence.cause}")
        else:
            yield Check("warning", "ARC", f"{name} is silent: {silence.cause}; {silence.remedy}")
