"""Which arc.conf, and what its options mean. Standard library only.

Loggers use this without `Config`: importing `dataclasses` would be a third of their start-up.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from perflog.internal.config.arcconf import OWN_BLOCK, ArcConf, read_arcconf
from perflog.internal.errors import UsageError, describe, require_errno

Parser = Callable[[str], object]

DEFAULT_DIRECTORY = Path("/var/log/arc/perfdata")

_SYSTEM_ARCCONF = Path("/etc/arc.conf")


def read_fields(
    path: Path | None, *, local: bool, environ: Mapping[str, str], options: Iterable[str] = ()
) -> dict[str, Any]:
    """The arguments for a `Config`, from `options` or else from all of our options."""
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
            fields.update(_interpret(read_arcconf(path), path, environ, options))
        except OSError as error:
            require_errno(error)
            fields["problems"] = (f"cannot read {describe(error)}",)
    if local and environ.get("PERFLOG_DIR"):
        directory = Path(os.path.abspath(environ["PERFLOG_DIR"]))
        fields.update(enabled=True, local=True, directory=directory)
    return fields


def _default_path(environ: Mapping[str, str]) -> Path | None:
    location = environ.get("ARC_LOCATION")
    candidates = [Path(location, "etc/arc.conf")] if location else []
    # Not `os.path.exists`, which would swallow a signal handler's `TimeoutError`.
    return next((path for path in [*candidates, _SYSTEM_ARCCONF] if os.access(path, os.F_OK)), None)


def _interpret(
    arc: ArcConf, path: Path, environ: Mapping[str, str], options: Iterable[str] = ()
) -> dict[str, Any]:
    settings = _arc_settings(arc, environ)
    problems = []
    for option in options or OPTIONS:
        name, parse = OPTIONS[option]
        # ARC 6 and 7 tell their own writers the directory in a block of its own.
        extra = ["common/perflog"] if option == "perflogdir" else []
        values = arc.values(option, OWN_BLOCK, *extra, "common")
        parsed = []
        try:
            for text in values if name == "jobmon_dirs" else values[-1:]:
                parsed.append(parse(text))
        except UsageError as error:
            problems.append(f"{path}: {option}{_shown(option, text)}: {error}")
        if parsed:
            settings[name] = tuple(parsed) if name == "jobmon_dirs" else parsed[0]
    return {**settings, "arc": arc, "problems": tuple(problems)}


def _shown(option: str, text: str) -> str:
    """A bad value, for a message, unless it may hold a password or a token."""
    secret = option == "perflog_proxy" or (option == "perflog_url" and re.search("[@?#]", text))
    secret = secret or (option in ("perflog_mail", "perflog_notify") and ":" in text)
    return "" if secret else f" = {text[:200]}"


def _arc_settings(arc: ArcConf, environ: Mapping[str, str]) -> dict[str, Any]:
    """ARC's own options, under the names and defaults of the version that the file is for."""

    def directories(option: str, block: str, default: str = "") -> tuple[Path, ...]:
        values = arc.values(option, block) or (default.split() if block in arc.blocks else [])
        words = (value.split()[0] for value in values)
        paths = (word.replace("%W", environ.get("ARC_LOCATION", "/usr")) for word in words)
        # `*` and the other substitutions name a directory for each user.
        return tuple(Path(path) for path in paths if path != "*" and "%" not in path)

    if "grid-manager" in arc.blocks and "arex" not in arc.blocks:
        control = directories("controldir", "grid-manager")
        session = directories("sessiondir", "grid-manager")
        cache = directories("cachedir", "grid-manager")
        state_file, name = arc.value("dtrlog", "data-staging"), "dtrstate.log"
    else:
        control = directories("controldir", "arex", "/var/spool/arc/jobstatus")
        session = directories("sessiondir", "arex", "/var/spool/arc/sessiondir")
        cache = directories("cachedir", "arex/cache")
        state_file, name = arc.value("statefile", "arex/data-staging"), "dtr.state"

    def credential(*options: str) -> Path | None:
        found = (arc.value(option, "grid-manager", "common") for option in options)
        return next((Path(value) for value in found if value), None)

    lrms = arc.value("lrms", "lrms", "common", "grid-manager")
    settings = {
        "hostname": arc.value("hostname", "common"),
        "cert": credential("x509_host_cert", "x509_user_cert"),
        "key": credential("x509_host_key", "x509_user_key"),
        "cert_dir": credential("x509_cert_dir"),
        "controldir": control[-1] if control else None,
        "sessiondirs": session,
        "cachedirs": cache,
        "lrms": lrms and lrms.split()[0].lower(),
        "transfer_state_file": Path(state_file) if state_file else control and control[-1] / name,
    }
    return {field: value for field, value in settings.items() if value}


def _matching(pattern: str, form: str, convert: Parser = str) -> Parser:
    def parse(text: str) -> object:
        if not re.fullmatch(pattern, text):
            raise UsageError(f"must be {form}")
        return convert(text)

    return parse


def _path(text: str) -> Path:
    if "\0" in text:
        raise UsageError("a path cannot hold a NUL")
    if not text.startswith("/"):  # Cron, A-REX and a shell would each find another place.
        raise UsageError("must be an absolute path")
    if "#" in text.split():
        raise UsageError("must be only a path; put a comment on a line of its own")
    # The bytes in the file name the path, whatever the locale.
    return Path(os.path.normpath(os.fsdecode(text.encode(errors="surrogateescape"))))


def parse_size(text: str) -> int:
    """Bytes, from `500M` or `1G`. The prefixes are powers of 1024."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([KMGT])i?)?B?", text, re.I | re.A)
    size = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper())) if match else 0
    if size <= 0:
        raise UsageError("must be a size above zero, such as 500M or 1G")
    return size


def _zone_name(text: str) -> str:
    from zoneinfo import ZoneInfo

    try:
        ZoneInfo(text)
    except (KeyError, OSError, ValueError):
        raise UsageError("must be a time zone's name, such as Europe/Oslo") from None
    return text


def _job_details(text: str) -> frozenset[str]:
    words = frozenset(text.lower().replace(",", " ").split())
    if words != {"none"} and not (words and words <= {"node", "storage", "vo"}):
        raise UsageError("must be some of node, storage and vo, or none")
    return words - {"none"}


def _addresses(text: str) -> tuple[str, ...]:
    words = tuple(dict.fromkeys(re.findall(r"[^\s,;]+", text)))
    address = re.compile(r"\w[\w.+='-]*(@[\w-]+(\.[\w-]+)*)?", re.A)
    is_named = len(words) > 1 and any("@" not in word for word in words)  # As in "Kari Nordmann".
    if not words or is_named or not all(map(address.fullmatch, words)):
        raise UsageError("must be mail addresses, such as admin@example.org, or none")
    return () if text.strip().lower() == "none" else words


def _url(text: str) -> str:
    host = r"(?:[^\s/?#@:\[\]]+|\[[^\s/?#@\]]+\])"
    match = re.fullmatch(rf"https://{host}(?::([0-9]{{0,5}}))?(?:/[^\s?#]*)?", text)
    if not match or not 0 < int(match[1] or 443) < 2**16:
        raise UsageError("must be https://HOST[:PORT]")
    return text.rstrip("/")


_switch = _matching("(?ai)yes|no|expert-debug-on", "yes or no", lambda text: text.lower() != "no")
_days = _matching(r"[0-9]{1,6}(\.[0-9]+)?", "a number of days, such as 14", float)
_jobmon_mode = _matching("(?ai)off|toml|blob", "off, toml or blob", str.lower)

#: Our options: the field of `Config` that each sets, and its parser.
OPTIONS: dict[str, tuple[str, Parser]] = {
    "enable_perflog_reporting": ("enabled", _switch),
    "perflogdir": ("directory", _path),
    "perflog_url": ("url", _url),
    "perflog_mail": ("mail", _addresses),
    "perflog_notify": ("notify", _path),
    "perflog_cert": ("cert", _path),
    "perflog_key": ("key", _path),
    "perflog_cert_dir": ("cert_dir", _path),
    "perflog_group": ("group", str),
    "perflog_proxy": ("proxy", _matching(r"https?://\S+", "http://HOST:PORT")),
    "perflog_keep_days": ("keep_days", _days),
    "perflog_max_size": ("max_size", parse_size),
    "perflog_timezone": ("timezone", _zone_name),
    "perflog_job_details": ("job_details", _job_details),
    "perflog_jobmon_mode": ("jobmon_mode", _jobmon_mode),
    "perflog_jobmon_dir": ("jobmon_dirs", _path),
}
