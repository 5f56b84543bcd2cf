"""Checks of the host's credentials, and of a real connection to the store."""

from __future__ import annotations

import ssl
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError
from perflog.internal.net.certificates import read_ca_directory
from perflog.internal.net.credentials import SYSTEM_CA_DIR, current_certificate, load_key, trusting
from perflog.internal.records.units import readable
from perflog.internal.vitals.dates import clock_trouble
from perflog.internal.vitals.samples import CLOCK_SLACK_SECONDS
from perflog.internal.words import plural
from perforator.checks.result import Check, failure
from perforator.clock import clock_offset
from perforator.health import Health
from perforator.spool import Spool
from perforator.upload import Uploader, ca_directory, connect, store_refusal

_EXPIRY_WARNING = timedelta(days=30)
_DEADLINE_SECONDS = 30


def check_certificate(config: Config) -> Iterator[Check]:
    certificate = current_certificate(config.cert)
    text = f"{certificate.subject}, valid until {certificate.not_after:%Y-%m-%d}"
    if certificate.not_after - datetime.now(timezone.utc) < _EXPIRY_WARNING:
        yield Check("warning", "certificate", f"{text}; renew {config.cert} before it expires")
    else:
        yield Check("ok", "certificate", text)


def check_key(config: Config) -> Iterator[Check]:
    try:
        current_certificate(config.cert)
    except PerflogError:
        return  # Reported above, and there is nothing to match the key with.
    load_key(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), config.cert, config.key)
    if config.key.stat().st_mode & stat.S_IROTH:
        yield Check("warning", "key", f"every user can read {config.key}; chmod it to 0400")
    else:
        yield Check("ok", "key", f"{config.key} matches the certificate")


def check_ca_directory(config: Config) -> Iterator[Check]:
    path = ca_directory(config)
    trusting(path)
    if path == SYSTEM_CA_DIR:
        yield Check("ok", "CA directory", f"{path}, the system's CAs")
        return
    directory = read_ca_directory(path)
    for problem in directory.problems:
        yield Check("warning", "CA directory", f"{problem}; reinstall or remove that file")
    count = len(list(directory))
    if not count:
        raise PerflogError(
            f"{path} holds no CA under a name like 1f0e8352.0; "
            "install the IGTF CAs, or run `openssl rehash` on it"
        )
    yield Check("ok", "CA directory", f"{path}, {plural(count, 'CA')}")


def check_store(config: Config) -> Iterator[Check]:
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
    yield _clock(clock_offset(response))
    for doubt in session.context.doubts:
        text = f"{doubt}, so a revoked store would go unnoticed"
        if session.context.trusts_system:  # The system's CAs come with no CRLs.
            yield Check("note", "CA directory", text)
        else:
            yield Check("warning", "CA directory", f"{text}; run fetch-crl")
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
    with connect(config) as session:
        Uploader(config, session, patience=0).try_upload()
    if pause := Health.load(Spool(config.directory)).pause_left(config.url, time.time()):
        text = f"it has asked not to be called, so runs send nothing for {readable(pause, 's')}"
        yield Check("warning", "store", text)
    yield Check("ok", "store", f"{config.url} takes uploads from {rights.get('name')}")
    for warning in rights.get("warnings") or ():
        yield Check("note", "store", f"at the store, {warning}")


def _clock(offset: float | None) -> Check:
    if offset is None:
        return Check("note", "clock", "the store's reply does not tell its time")
    if not (trouble := clock_trouble(offset)):
        return Check("ok", "clock", f"within {CLOCK_SLACK_SECONDS} s of the store's")
    text = "{offset} {way} the store's; keep both right with NTP".format_map(trouble.figures)
    is_critical = trouble.severity == "critical"
    return failure("clock", text) if is_critical else Check("warning", "clock", text)
