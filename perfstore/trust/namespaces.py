"""Which subjects each CA may sign: the `HASH.namespaces` and `HASH.signing_policy` files."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from perflog.internal.config.arcconf import read_regular
from perflog.internal.errors import describe
from perflog.internal.net.certificates import CADirectory, Certificate, host_name
from perflog.internal.net.dn import parse_slash_form, slash_form
from perfstore.trust.lists import dn_key, meaningful_lines

_MAX_PATTERN = 1024
_FILE_NAME = re.compile(r"([0-9a-f]{8})\.(namespaces|signing_policy)")
_WORD = re.compile(r""""((?:[^"\\]|\\.)*+)"|'([^']*+)'|(#.*)|(["'])|([^\s"']++)""")
# IGTF has names that end in "[Run by the Issuer]", and does not escape the brackets.
_PROSE_IN_BRACKETS = re.compile(r"(?<!\\)\[([A-Za-z]+(?: [A-Za-z]+)+)\]")
_SLASH_IN_VALUE = re.compile(r"(?<!\\)/(?=[A-Za-z0-9 ]+/)")
_POSIX_CLASSES = {
    "[:alnum:]": "A-Za-z0-9",
    "[:alpha:]": "A-Za-z",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:space:]": r"\s",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9A-Fa-f",
}


class RuleError(ValueError):
    """A file of rules that cannot be understood."""


@dataclass(frozen=True)
class Rule:
    #: The CA's `dn_key`, or None for the CA that the file stands beside.
    issuer: str | None
    permit: bool
    subject: re.Pattern[str]


@dataclass
class Namespaces:
    """Every rule of a CA directory, by CA: a root's file may hold its intermediates' rules."""

    directory: CADirectory
    rules: dict[str, list[Rule]] = field(default_factory=dict)
    #: For each CA whose rules cannot be read, the file's name. Its callers are all refused.
    broken: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def objection(self, chain: Sequence[Certificate]) -> str | None:
        """Why `chain` (leaf first) is outside its CAs' namespaces, or None if it is inside."""
        rules: list[Rule] = []
        for certificate, ca in reversed(list(zip(chain, chain[1:]))):
            key = dn_key(ca.attributes)
            if key in self.broken:
                return f"the store cannot read {self.broken[key]}, the rules of CA {ca.subject}"
            # An intermediate CA that only the client sent is held to the rules of its issuer.
            # Otherwise a public root's web CAs would be free to sign any name.
            if key in self.rules or ca in self.directory:
                rules = self.rules.get(key, [])
            if rules and not permits(rules, certificate):
                return f"{certificate.subject} is outside the namespace of CA {ca.subject}"
        return None


def read_namespaces(directory: CADirectory) -> Namespaces:
    """A CA's signing policy counts only if no namespaces file has a rule for that CA."""
    result = Namespaces(directory)
    found: dict[str, dict[str, list[Rule]]] = {"namespaces": {}, "signing_policy": {}}
    for match in filter(None, map(_FILE_NAME.fullmatch, sorted(os.listdir(directory.path)))):
        path, form = directory.path / match[0], match[2]
        beside = [dn_key(ca.attributes) for ca in directory.under_hash(match[1])]
        parse = parse_namespaces if form == "namespaces" else parse_signing_policy
        try:
            rules = parse(read_regular(path))
        except (OSError, RuleError) as error:
            cause = describe(error) if isinstance(error, OSError) else f"{path}: {error}"
            result.problems.append(f"{cause}; its CA is refused until this is mended")
            result.broken.update(dict.fromkeys(beside, path.name))
            continue
        for rule in rules:
            for issuer in [rule.issuer] if rule.issuer else beside:
                found[form].setdefault(issuer, []).append(rule)
    merged = found["signing_policy"] | found["namespaces"]
    result.rules = {issuer: list(dict.fromkeys(rules)) for issuer, rules in merged.items()}
    return result


def permits(rules: Sequence[Rule], certificate: Certificate) -> bool:
    """Some rule must permit the subject, and none deny it."""
    strict = _strict_form(certificate)
    forms = (strict, certificate.subject)
    if any(rule.subject.fullmatch(form) for rule in rules if not rule.permit for form in forms):
        return False
    return any(rule.subject.fullmatch(strict) for rule in rules if rule.permit)


def parse_namespaces(content: bytes) -> list[Rule]:
    """`TO Issuer ("dn" | SELF) (PERMIT | DENY) Subject "regex"`, any number of times."""
    rules = []
    words = _Words(content)
    while words:
        words.expect("TO")
        words.expect("Issuer")
        issuer = None if words.take_if("SELF") else words.issuer()
        while True:
            permit = words.expect("PERMIT", "DENY") == "permit"
            words.expect("Subject")
            rules.append(Rule(issuer, permit, words.compile(_from_posix(words.pattern()))))
            if words.peek() not in ("permit", "deny"):
                break
    return rules


def parse_signing_policy(content: bytes) -> list[Rule]:
    """`access_id_CA X509 'dn'`, `pos_rights globus CA:sign`, `cond_subjects globus '"glob"'`."""
    rules = []
    words = _Words(content)
    while words:
        words.expect("access_id_CA")
        words.expect("X509")
        issuer = words.issuer()
        for word in ("pos_rights", "globus", "CA:sign"):
            words.expect(word)
        words.expect("cond_subjects")
        while True:
            words.expect("globus")
            text = words.take()
            globs = text.split('"')[1::2] if '"' in text else [text]
            if text.count('"') % 2 or any(len(glob) > _MAX_PATTERN for glob in globs):
                raise words.error("a subject's quote is not closed, or the subject is too long")
            rules += [Rule(issuer, True, words.compile(_from_glob(glob))) for glob in globs]
            if not words.take_if("cond_subjects"):
                break
    return rules


def _strict_form(certificate: Certificate) -> str:
    """The subject with no slash inside a value, so that `O=Grid/x` is not within `/O=Grid/.*`."""
    parts = []
    for separator, label, value in certificate.attributes:
        text = slash_form(((separator, label, value),))[1:]
        name = value.partition("/")[2]
        is_service = label == "CN" and "." in name and host_name(name)  # Such as host/FQDN.
        parts.append(separator + (text if is_service else text.replace("/", r"\x2F")))
    return "".join(parts)


def _from_posix(pattern: str) -> str:
    pattern = _PROSE_IN_BRACKETS.sub(r"\\[\1\\]", pattern)
    for name, members in _POSIX_CLASSES.items():
        pattern = pattern.replace(name, members)
    return pattern


def _from_glob(glob: str) -> str:
    # Each piece between two stars takes its first match for good, so matching never backtracks.
    wildcards = {"?": ".", " ": " "}
    first, *pieces = (
        "".join(wildcards.get(char) or re.escape(char) for char in piece)
        for piece in glob.split("*")
    )
    middle = "".join(f"(?>.*?{piece})" for piece in pieces[:-1])
    return f"{first}{middle}.*{pieces[-1]}" if pieces else first


class _Words:
    """The words and quoted strings of a file. Line breaks mean nothing in either format."""

    def __init__(self, content: bytes) -> None:
        self._line = 0
        try:
            self._rest = list(self._split(content))[::-1]
        except UnicodeError as error:
            raise RuleError(f"line 1: {error}") from None

    def __bool__(self) -> bool:
        return bool(self._rest)

    def _split(self, content: bytes) -> Iterator[tuple[int, str]]:
        for self._line, line in meaningful_lines(content):
            for match in _WORD.finditer(line.removesuffix("\\")):
                if match[4]:
                    raise self.error("a quote is not closed")
                if not match[3]:
                    yield self._line, match[1] or match[2] or match[5] or ""

    def error(self, cause: str) -> RuleError:
        return RuleError(f"line {self._line}: {cause}")

    def peek(self) -> str | None:
        return self._rest[-1][1].lower() if self._rest else None

    def take(self) -> str:
        if not self._rest:
            raise self.error("the file ends in the middle of a rule")
        self._line, word = self._rest.pop()
        return word

    def take_if(self, word: str) -> bool:
        return self.peek() == word.lower() and bool(self.take())

    def expect(self, *choices: str) -> str:
        word = self.take().lower()
        if word not in map(str.lower, choices):
            raise self.error(f"expected {' or '.join(choices)}")
        return word

    def issuer(self) -> str:
        text = self.take()
        try:
            return dn_key(parse_slash_form(text))
        except ValueError as error:
            raise self.error(f"the issuer is {error}") from None

    def pattern(self) -> str:
        text = self.take()
        if len(text) > _MAX_PATTERN:
            raise self.error(f"the subject is longer than {_MAX_PATTERN} characters")
        return text

    def compile(self, pattern: str) -> re.Pattern[str]:
        pattern = re.sub(r"(?i)/E(?:mail)?=", "/emailAddress=", pattern)
        pattern = _SLASH_IN_VALUE.sub(r"(?:/|\\\\x2F)", pattern)  # As in "/O=Firma A/S/.*".
        try:
            with warnings.catch_warnings(action="error"):
                return re.compile(pattern, re.ASCII | re.IGNORECASE)
        except (re.error, OverflowError, RecursionError, ValueError, Warning) as error:
            raise self.error(f"the subject is not a regular expression ({error})") from None
