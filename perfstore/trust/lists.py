"""The operator's lists: readers, bans and robots. A bad line is skipped and reported."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import charset_normalizer

from perflog.internal.net.certificates import host_name
from perflog.internal.net.dn import Attributes, parse_slash_form, slash_form

_Entry = TypeVar("_Entry")

#: The first that fits is used. A guess from how the text looks would misread some names.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_OPENSSL_PREFIX = re.compile(r"subject *[=:] *", re.IGNORECASE)
_COMMENT = re.compile(r"[ \t]#(?:[ \t]|$)")
_QUOTES = {'"': '"', "'": "'", "“": "”"}


def meaningful_lines(content: bytes) -> Iterator[tuple[int, str]]:
    """The numbered lines of a file of DNs, less blanks and comments. Raises `UnicodeError`."""
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    text = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if text is None:
        raise UnicodeError("not text in UTF-8, UTF-16 or Latin-1")
    for number, line in enumerate(io.StringIO(str(text), newline=None), 1):
        if (line := line.strip().removeprefix("\N{BYTE ORDER MARK}")) and line[0] != "#":
            yield number, line


def dn_key(attributes: Attributes) -> str:
    """The form in which DNs are compared. X.500 ignores letter case, and we do so for ASCII."""
    return slash_form(attributes).encode().lower().decode()


def ban_key(attributes: Attributes) -> str:
    """Looser than `dn_key`, so that a ban holds however a tool printed the DN's slashes."""
    return dn_key(attributes).replace(r"\x2f", "/").replace(r"\x2b", "/").replace("+", "/")


def parse_readers(content: bytes) -> tuple[frozenset[str], list[str]]:
    """A DN a line. Words after a quoted DN are ignored, so a grid-mapfile will do."""
    entries, problems = _entries(content, lambda line: dn_key(_split_dn(line)[0]))
    return frozenset(entries), problems


def parse_bans(content: bytes) -> tuple[frozenset[str], list[str]]:
    """A DN, which may be a CA's, or a host name a line."""

    def entry(line: str) -> str:
        return host_name(_uncommented(line)) or ban_key(_split_dn(line)[0])

    entries, problems = _entries(content, entry)
    return frozenset(entries), problems


def parse_robots(content: bytes) -> tuple[dict[str, str], list[str]]:
    """A quoted DN a line, and then the host name under which that robot uploads."""

    def entry(line: str) -> tuple[str, str]:
        attributes, rest = _split_dn(line)
        name = host_name(_uncommented(rest))
        if name is None:
            raise ValueError('expected "DN" HOSTNAME, with the DN in quotes')
        return dn_key(attributes), name

    entries, problems = _entries(content, entry)
    return dict(entries), problems


def _entries(content: bytes, read: Callable[[str], _Entry]) -> tuple[Iterable[_Entry], list[str]]:
    entries, problems = [], []
    for number, line in meaningful_lines(content):
        try:
            entries.append(read(line))
        except ValueError as error:
            problems.append(f"{number}: line skipped: {error}")
    return entries, problems


def _split_dn(line: str) -> tuple[Attributes, str]:
    """The DN that starts a line, and what follows it if it was quoted."""
    if prefix := _OPENSSL_PREFIX.match(line):
        line = line[prefix.end() :]
    if line[:1] not in _QUOTES:
        return parse_slash_form(_uncommented(line)), ""
    # A closing quote must end a word, so that the one in O'Brien does not close the DN.
    end = re.compile(rf"{_QUOTES[line[0]]}(?:\s|$)").search(line, 1)
    if end is None:
        raise ValueError("a quote is not closed")
    return parse_slash_form(line[1 : end.start()]), line[end.end() :]


def _uncommented(text: str) -> str:
    # Only a "#" between spaces starts a comment: "/CN=Ann #2" must not admit "/CN=Ann".
    return _COMMENT.split(text, maxsplit=1)[0].strip()
