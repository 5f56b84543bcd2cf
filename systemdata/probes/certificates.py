"""How long the host's certificates and the CRLs have left.

Parsing them costs more than all the other probes together, so each file's dates are remembered
until it changes.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from perflog.internal.config.load import Config
from systemdata.probe import Context, NoDataError, Probe, ProbeError, Value

_CRL_NAME = re.compile(r"[0-9a-f]{8}\.r[0-9]+")
#: CAs issue a new CRL days before the old one expires, and fetch-crl runs four times a day. So a
#: CRL with less than both this time and this share of its life left is not being fetched.
_EXPIRING_SECONDS, _EXPIRING_SHARE = 2 * 86400, 0.25

#: For each certificate or CRL of a file: its issuer, and when it begins and ends.
_Dates = list[tuple[str, float, float]]


def probes(config: Config) -> list[Probe]:
    return [
        Probe("hostcert", ("certlifetime",), _host_certificates),
        Probe("crls", ("crls",), _crls),
    ]


def _host_certificates(context: Context) -> Iterator[Value]:
    """ARC's certificate, and the one that publishes if that is another."""
    config, dates = context.config, _Remembered(context, _read_certificate)
    own = config.arc.value("x509_host_cert", "common") if config.controldir else None
    default = [Config.cert] if "arex" in config.arc.blocks else []
    found = False
    for path in dict.fromkeys([*([Path(own)] if own else default), config.cert]):
        try:
            ((_, _, end),) = dates.of(path)
        except (FileNotFoundError, PermissionError):
            continue
        except ValueError as error:
            raise ProbeError(f"{path}: {error}") from None
        found = True
        yield Value("certlifetime", round(end - time.time()), "s", {"path": str(path)})
    if not found:
        raise NoDataError("there is no host certificate that this user can read")


def _crls(context: Context) -> Iterator[Value]:
    config, dates = context.config, _Remembered(context, _read_crls)
    own = config.arc.value("x509_cert_dir", "common")
    default = Config.cert_dir if "arex" in config.arc.blocks else config.cert_dir
    directory = Path(own) if own else default
    try:
        names = set(os.listdir(directory))
    except (FileNotFoundError, PermissionError):
        raise NoDataError(f"{directory} is not there to be read") from None
    newest: dict[str, tuple[float, float]] = {}
    for name in filter(_CRL_NAME.fullmatch, names):
        context.time_left()
        # A CRL stays behind when its CA is withdrawn, and fetch-crl may be writing one.
        if f"{name[:8]}.0" in names:
            with suppress(OSError, ValueError):
                for issuer, start, end in dates.of(directory / name):
                    newest[issuer] = max(newest.get(issuer, (end, start)), (end, start))
    if not newest:
        raise NoDataError(f"{directory} holds no CRL")
    counts, now = dict.fromkeys(("valid", "expiring", "expired"), 0), time.time()
    for end, start in newest.values():
        margin = min(_EXPIRING_SECONDS, _EXPIRING_SHARE * (end - start))
        counts["expired" if end < now else "expiring" if end < now + margin else "valid"] += 1
    yield from (Value("crls", count, "count", {"state": state}) for state, count in counts.items())


class _Remembered:
    """The dates of files. The probe's state keeps those that were asked for in its last run."""

    def __init__(self, context: Context, read: Callable[[Path], _Dates]) -> None:
        self._read, self._before, self._state = read, dict(context.state), context.state
        context.state.clear()

    def of(self, path: Path) -> _Dates:
        status = path.stat()
        key = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if key not in self._state:
            self._state[key] = self._before[key] if key in self._before else self._read(path)
        return list(self._state[key])


def _read_certificate(path: Path) -> _Dates:
    from perflog.internal.net.certificates import read_certificates

    first = read_certificates(path)[0]
    return [(first.issuer, first.not_before.timestamp(), first.not_after.timestamp())]


def _read_crls(path: Path) -> _Dates:
    from perflog.internal.net.certificates import read_crls

    return [
        (crl.issuer, crl.last_update.timestamp(), crl.next_update.timestamp())
        for crl in read_crls(path)
        if crl.next_update
    ]
