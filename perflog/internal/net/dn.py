r"""Distinguished names in the grid's slash form: `/O=Grid/CN=host/ce1.example.org`.

The customary form is ambiguous: one CN of `a/CN=b` prints as two CNs do. Here whatever could be
taken for a separator is written as `\xNN`, so that two names never share a form.
"""

from __future__ import annotations

import re

from cryptography import x509

#: Each attribute's separator (`/`, or `+` within one multi-valued part), label and value.
Attributes = tuple[tuple[str, str, str], ...]

_LABELS = {
    "0.9.2342.19200300.100.1.1": "UID",
    "0.9.2342.19200300.100.1.25": "DC",
    "1.2.840.113549.1.9.1": "emailAddress",
    "1.2.840.113549.1.9.2": "unstructuredName",
    "2.5.4.3": "CN",
    "2.5.4.4": "SN",
    "2.5.4.5": "serialNumber",
    "2.5.4.6": "C",
    "2.5.4.7": "L",
    "2.5.4.8": "ST",
    "2.5.4.9": "street",
    "2.5.4.10": "O",
    "2.5.4.11": "OU",
    "2.5.4.12": "title",
    "2.5.4.13": "description",
    "2.5.4.15": "businessCategory",
    "2.5.4.17": "postalCode",
    "2.5.4.42": "GN",
    "2.5.4.46": "dnQualifier",
    "2.5.4.97": "organizationIdentifier",
}
_SPELLINGS = {
    **_LABELS,
    **{label.lower(): label for label in _LABELS.values()},
    "e": "emailAddress",
    "email": "emailAddress",
    "userid": "UID",
}

_LABEL = r" {0,8}([A-Za-z0-9.]{1,128}) {0,8}="
_SEPARATOR = re.compile(rf"(?<!\\)([/+]){_LABEL}")
# The quote and the lone `#` would end the name on a line of the readers file.
_AMBIGUOUS = re.compile(rf'[/+](?={_LABEL})|[\\"]|\A | \Z|(?<= )#(?= |\Z)|[^ -~]')
_ESCAPE = re.compile(rb"\\(?:x([0-9A-Fa-f]{2})|([/+]))")


def attributes_of(name: x509.Name) -> Attributes:
    return tuple(
        (
            "+" if place else "/",
            _LABELS.get(attribute.oid.dotted_string, attribute.oid.dotted_string),
            attribute.value if isinstance(attribute.value, str) else attribute.value.hex(),
        )
        for part in name.rdns
        for place, attribute in enumerate(part)
    )


def slash_form(attributes: Attributes) -> str:
    return "".join(
        f"{separator}{label}={_AMBIGUOUS.sub(_escape, value)}"
        for separator, label, value in attributes
    )


def parse_slash_form(text: str) -> Attributes:
    """Read a name as we or `openssl x509 -nameopt compat` print it. Raises ValueError."""
    before, *parts = _SEPARATOR.split(text)
    if before or not text.startswith("/"):
        raise ValueError("not a DN in slash form, such as /O=Grid/CN=Name")
    return tuple(
        (separator, _SPELLINGS.get(label.lower(), label), _unescape(value.strip(" ")))
        for separator, label, value in zip(parts[::3], parts[1::3], parts[2::3])
    )


def _escape(match: re.Match[str]) -> str:
    char = match[0]
    if char.isprintable() and not char.isascii():
        return char
    return "".join(f"\\x{byte:02X}" for byte in char.encode("utf-8", "surrogatepass"))


def _unescape(value: str) -> str:
    raw = _ESCAPE.sub(lambda match: match[2] or bytes([int(match[1], 16)]), value.encode())
    try:
        return raw.decode()
    except UnicodeDecodeError:  # A certificate whose name is not UTF-8 cannot be read either.
        raise ValueError(r"not a DN: its \x escapes are not UTF-8") from None
