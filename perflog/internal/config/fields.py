"""Which arc.conf, and what its options mean. Standard library only.

Loggers use this without `Config`: importing `dataclasses` would be a third of their start-up.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from perflog.internal.config.arcconf import OWN_BLOCK, ArcConf, read_arcconf
from perflog.internal.errors import describe

DEFAULT_DIRECTORY = Path("/var/log/arc/perfdata")

_SYSTEM_ARCCONF = Path("/etc/arc.conf")


def read_fields(path: Path | None, *, local: bool, environ: Mapping[str, str]) -> dict[str, Any]:
    """The arguments for a `Config`. Those that a logger needs are always there."""
    named = path or (Path(environ["ARC_CONFIG"]) if environ.get("ARC_CONFIG") else None)
    path = named or _default_path(environ)
    fields: dict[str, Any] = {
        "path": path,
        "enabled": False,
        "directory": DEFAULT_DIRECTORY,
        "hostname": os.uname().nodename,
        "arc": ArcConf(),
        "problems": (),
    }
    if path is not None:
        try:
            fields.update(_interpret(read_arcconf(path), path, environ))
        except OSError as error:
            fields["problems"] = (f"cannot read {describe(error)}",)
    if local and environ.get("PERFLOG_DIR"):
        directory = Path(os.path.abspath(environ["PERFLOG_DIR"]))
        fields.update(enabled=True, local=True, directory=directory)
    return fields


def _default_path(environ: Mapping[str, str]) -> Path | None:
    location = environ.get("ARC_LOCATION")
    candidates = [Path(location, "etc/arc.conf")] if location else []
    return next(filter(os.path.exists, [*candidates, _SYSTEM_ARCCONF]), None)


def _interpret(arc: ArcConf, path: Path, environ: Mapping[str, str]) -> dict[str, Any]:
    settings = _arc_settings(arc, environ)
    problems = []
    for option, (name, parse) in OPTIONS.items():
        # ARC 6 and 7 tell their own writers the directory in a block of its own.
        extra = ["common/perflog"] if option == "perflogdir" else []
        values = arc.values(option, OWN_BLOCK, *extra, "common")
        try:
            if values and name == "jobmon_dirs":
                settings[name] = tuple(map(parse, values))
            elif values:
                settings[name] = parse(values[-1])
        except ValueError as error:
            problems.append(f"{path}: {option} = {values[-1]}: {error}")
    return {**settings, "arc": arc, "problems": tuple(problems)}


def _arc_settings(arc: ArcConf, environ: Mapping[str, str]) -> dict[str, Any]:
    """ARC's own options, under the names and defaults of the version that the file is for."""

    def directories(values: list[str]) -> tuple[Path, ...]:
        words = (value.split()[0] for value in values)
        paths = (word.replace("%W", environ.get("ARC_LOCATION", "/usr")) for word in words)
        # `*` and the other substitutions name a directory for each user.
        return tuple(Path(path) for path in paths if path != "*" and "%" not in path)

    if "grid-manager" in arc.blocks and "arex" not in arc.blocks:
        control = directories(arc.values("controldir", "grid-manager"))
        session = directories(arc.values("sessiondir", "grid-manager"))
        cache = directories(arc.values("cachedir", "grid-manager"))
        state_file, state_name = arc.value("dtrlog", "data-staging"), "dtrstate.log"
    else:
        spool = ["/var/spool/arc"] if "arex" in arc.blocks else []
        control = directories(arc.values("controldir", "arex") or [f"{s}/jobstatus" for s in spool])
        session = directories(
            arc.values("sessiondir", "arex") or [f"{s}/sessiondir" for s in spool]
        )
        cache = directories(arc.values("cachedir", "arex/cache"))
        state_file, state_name = arc.value("statefile", "arex/data-staging"), "dtr.state"

    def credential(*options: str) -> Path | None:
        found = (arc.value(option, "grid-manager", "common") for option in options)
        return next((Path(value) for value in found if value), None)

    lrms = arc.value("lrms", "lrms", "common", "grid-manager")
    if control and not state_file:
        state_file = str(control[-1] / state_name)
    settings = {
        "hostname": arc.value("hostname", "common"),
        "cert": credential("x509_host_cert", "x509_user_cert"),
        "key": credential("x509_host_key", "x509_user_key"),
        "cert_dir": credential("x509_cert_dir"),
        "controldir": control[-1] if control else None,
        "sessiondirs": session,
        "cachedirs": cache,
        "lrms": lrms and lrms.split()[0].lower(),
        "transfer_state_file": state_file and Path(state_file),
    }
    return {name: value for name, value in settings.items() if value}


def _switch(text: str) -> bool:
    if text.lower() not in ("yes", "no", "expert-debug-on"):
        raise ValueError("must be yes or no")
    return text.lower() != "no"


def _path(text: str) -> Path:
    if "\0" in text:
        raise ValueError("a path cannot hold a NUL")
    return Path(os.path.abspath(text))


def _store_url(text: str) -> str:
    if not re.fullmatch(r"https://[^\s/?#@:][^\s/?#@]*(/[^\s?#]*)?", text):
        raise ValueError("must be https://HOST[:PORT]")
    return text.rstrip("/")


def _proxy_url(text: str) -> str:
    if not re.fullmatch(r"https?://\S+", text):
        raise ValueError("must be http://HOST:PORT")
    return text


def _days(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", text):
        raise ValueError("must be a number of days, such as 14")
    return float(text)


def parse_size(text: str) -> int:
    """Bytes, from `500M` or `1G`. The prefixes are powers of 1024."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([KMGT])i?)?B?", text, re.I | re.A)
    size = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper())) if match else 0
    if size <= 0:
        raise ValueError("must be a size above zero, such as 500M or 1G")
    return size


def _zone_name(text: str) -> str:
    from zoneinfo import ZoneInfo

    try:
        ZoneInfo(text)
    except (KeyError, OSError, ValueError):
        raise ValueError("must be a time zone's name, such as Europe/Oslo") from None
    return text


def _jobmon_mode(text: str) -> str:
    if text.lower() not in ("off", "toml", "blob"):
        raise ValueError("must be off, toml or blob")
    return text.lower()


#: Our options: the field of `Config` that each sets, and its parser.
OPTIONS: dict[str, tuple[str, Callable[[str], object]]] = {
    "enable_perflog_reporting": ("enabled", _switch),
    "perflogdir": ("directory", _path),
    "perflog_url": ("url", _store_url),
    "perflog_cert": ("cert", _path),
    "perflog_key": ("key", _path),
    "perflog_cert_dir": ("cert_dir", _path),
    "perflog_group": ("group", str),
    "perflog_proxy": ("proxy", _proxy_url),
    "perflog_keep_days": ("keep_days", _days),
    "perflog_max_size": ("max_size", parse_size),
    "perflog_timezone": ("timezone", _zone_name),
    "perflog_jobmon_mode": ("jobmon_mode", _jobmon_mode),
    "perflog_jobmon_dir": ("jobmon_dirs", _path),
}
