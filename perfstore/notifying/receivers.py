"""Receivers, and the file of Apprise URLs. A URL is a secret, so it goes by its line's number."""

from __future__ import annotations

import logging
import re
import stat
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from perflog.internal.config.arcconf import read_regular
from perflog.internal.errors import PerflogError, UsageError, describe
from perfstore.notifying.mail import plain_header
from perfstore.notifying.message import Message

if TYPE_CHECKING:
    from apprise import Apprise

_TIMEOUT_SECONDS, _ANSWER_SECONDS = 120, 30
#: These show text as it is. Any other service may find mentions and links in it.
_VERBATIM = ("NotifyEmail", "NotifyJSON", "NotifyXML", "NotifyForm")
#: These render Markdown in what Apprise sends as plain text.
_MARKDOWN = ("NotifyMattermost", "NotifyDiscord")
_INSIDE_MENTION_OR_LINK = re.compile(r"(?<=[@<])(?=\S)|(?<=\])(?=\()|(?<=:)(?=//)|(?<=www)(?=\.)")


class Receiver(Protocol):
    #: What may be shown of it.
    name: str
    #: What tells it from the others. It may be a secret.
    address: str

    def check(self) -> str:
        """Try all that can be tried without sending, and say what was found."""

    def send(self, message: Message) -> None:
        """Raises `PerflogError` unless the message was taken."""


def read_receivers(path: Path) -> list[Receiver]:
    """One for each URL in the file. Only `check` and `send` find out that a URL is bad."""
    if ":/" in str(path):
        raise UsageError("receivers' URLs hold secrets, so name a file that has them")
    try:
        content, mode = read_regular(path), path.stat().st_mode
    except OSError as error:
        raise UsageError(f"cannot read the receivers: {describe(error)}") from None
    if mode & (stat.S_IROTH | stat.S_IWOTH):
        raise UsageError(f"{path} holds secrets, but is open to every user; run: chmod o= {path}")
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    found: dict[str, Receiver] = {}
    for number, line in enumerate(content.decode(encoding, "replace").splitlines(), 1):
        if url := re.sub(r"(^|\s)#(\s.*|$)|^#.*", "", line.strip()).strip():
            found.setdefault(url, Service(url, f"line {number} of {path}"))
    return list(found.values())


def read_checked(path: Path) -> list[Receiver]:
    """As `read_receivers`, but a bad line is an error."""
    receivers = read_receivers(path)
    for each in receivers:
        try:
            each.check()
        except PerflogError as error:
            raise UsageError(f"{each.name}: {error}") from None
    return receivers


class Service:
    """Whatever Apprise can reach."""

    def __init__(self, url: str, name: str) -> None:
        self.address, self.name = url, name

    def check(self) -> str:
        return f"a URL for {_apprise(self.address)[0].service_name}"

    def send(self, message: Message) -> None:
        apprise = _apprise(self.address)
        kind = type(apprise[0]).__name__
        if kind in _VERBATIM:
            title, body = message.written()
        else:
            title, body = message.written(_as_markdown if kind in _MARKDOWN else _inert)
        with apprise.notify(
            body,
            plain_header(title),
            message.level,
            body_format="text",
            timeout=_TIMEOUT_SECONDS,
            log_level=logging.WARNING,
        ) as result:
            if result:
                return
            # Apprise's own words can quote the URL, so only a status is taken from them.
            status = re.search(r"error=(\d{3})\b", " ".join(each.message for each in result.logs()))
        raise PerflogError(
            f"it answered with status {status[1]}"
            if status
            else "it cannot be reached, gave no answer in time, or refused the message"
        )


@lru_cache(256)
def _apprise(url: str) -> Apprise:
    """Apprise takes a second to load, so a run with nothing to send does without it."""
    for name in ("apprise", "urllib3"):  # They log URLs.
        logging.getLogger(name).propagate = False
    from apprise import Apprise, AppriseAsset, OverflowMode

    # By default, a message would have its reader fetch an icon from Apprise's site.
    asset = AppriseAsset(app_id="arc-perflog", app_desc="arc-perflog", image_url_mask="")
    try:
        service = None if re.search(r"\s\w+://", url) else Apprise.instantiate(url, asset)
    except Exception:  # Its text could quote the URL.
        service = None
    if service is None or not service.enabled:
        raise UsageError("this is not one URL that Apprise can use, such as mmosts://HOST/TOKEN")
    # A message that is too long, or that is taken but answered late, would be tried for ever.
    if service.overflow_mode == OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.TRUNCATE
    if "rto=" not in url:
        service.socket_read_timeout = _ANSWER_SECONDS
    return Apprise(service, asset)


def _inert(text: str) -> str:
    """Break up mentions and links, with a space of no width."""
    return _INSIDE_MENTION_OR_LINK.sub("\u200b", text)


def _as_markdown(text: str) -> str:
    return re.sub(r"[\\`*_~\[\]<>|#&$]", r"\\\g<0>", _inert(text))
