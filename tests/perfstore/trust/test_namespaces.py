import contextlib
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.net.certificates import Certificate, read_ca_directory
from perfstore.trust.lists import parse_bans, parse_readers
from perfstore.trust.namespaces import (
    RuleError,
    parse_namespaces,
    parse_signing_policy,
    permits,
    read_namespaces,
)

POLICY = "access_id_CA X509 '/CN=CA'\npos_rights globus CA:sign\ncond_subjects globus "


def certificate(authority, subject):
    """`subject` has a comma before each attribute, so that a value can hold a slash."""
    name = x509.Name.from_rfc4514_string(",".join(reversed(subject.split(","))))
    return Certificate(authority.issue(name).certificate.public_bytes(Encoding.DER))


@pytest.mark.parametrize(
    ("pattern", "subject", "inside"),
    [
        ("/O=Grid/.*", "O=Grid,CN=a", True),
        ("/O=Grid/.*", "O=GRID,CN=a", True),
        ("/O=Grid/.*", "O=Gridlock,CN=a", False),
        ("/O=Grid/.*", "C=NO,O=Grid,CN=a", False),
        ("/O=Grid", "O=Grid,CN=a", False),
        ("/O=A|/O=B", "O=A,CN=a", False),
        ("/CN=G3  [Run by the Issuer]", "CN=G3  [Run by the Issuer]", True),
        ("/CN=G3  [Run by the Issuer]", "CN=G3  R", False),
        ("/CN=CA [0-9][[:digit:]]", "CN=CA 42", True),
        ("/O=Grid/CN=host/.*", "O=Grid,CN=host/a.org", True),
        ("/O=Firma A/S/.*", "O=Firma A/S,CN=a", True),
        ("/CN=Users/.*", "CN=Users/x", False),
        ("/O=.*/OU=ok/.*", "O=x/OU=ok,CN=a", False),
        ("/O=Grid/Email=.*", "O=Grid,1.2.840.113549.1.9.1=a@b", True),
    ],
)
def test_a_pattern_matches_whole_subjects(authority, pattern, subject, inside):
    rules = parse_namespaces(f'TO Issuer SELF PERMIT Subject "{pattern}"'.encode())
    assert permits(rules, certificate(authority, subject)) == inside


def test_deny_wins_wherever_it_stands(authority):
    rules = parse_namespaces(
        b'to issuer self permit subject "/O=Grid/.*" # all\r\n DENY Subject ".*/OU=Test/.*"'
    )
    assert permits(rules, certificate(authority, "O=Grid,OU=Real,CN=a"))
    assert not permits(rules, certificate(authority, "O=Grid,OU=test,CN=a"))
    assert not permits(rules, certificate(authority, "O=Grid,OU=Test/x,CN=a"))


def test_only_star_and_question_mark_are_special_in_a_signing_policy(authority):
    rules = parse_signing_policy(f"{POLICY}'\"/O=a.b [c]/CN=?x*\"'".encode())
    assert permits(rules, certificate(authority, "O=a.b [c],CN=axe"))
    assert not permits(rules, certificate(authority, "O=aab [c],CN=axe"))


def test_a_namespaces_file_goes_before_a_signing_policy(authority):
    base = authority.ca_dir / authority.hash
    policy = POLICY.replace("/CN=CA", authority.credential.subject)
    base.with_suffix(".signing_policy").write_text(f"{policy}'\"*\"'")
    base.with_suffix(".namespaces").write_text('TO Issuer SELF PERMIT Subject "/O=Grid/.*"')
    directory = read_ca_directory(authority.ca_dir)
    chain = directory.chain(certificate(authority, "O=Shop,CN=a"))
    assert "outside" in read_namespaces(directory).objection(chain)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('\nTO Issuer SELF ALLOW Subject ".*"', "line 2: expected PERMIT or DENY"),
        ("TO Issuer SELF PERMIT Subject", "ends in the middle"),
        ('TO Issuer SELF PERMIT Subject "("', "not a regular expression"),
        ('TO Issuer SELF PERMIT Subject "a{99999999999999999999}"', "not a regular expression"),
        ('TO Issuer SELF PERMIT Subject "' + "(" * 1000 + '"', "not a regular expression"),
        ('TO Issuer "CN=CA" PERMIT Subject ".*"', "slash form"),
    ],
)
def test_an_error_gives_line_and_cause(content, cause):
    with pytest.raises(RuleError, match=cause):
        parse_namespaces(content.encode())


WORDS = ["TO Issuer SELF", "PERMIT Subject", "DENY", POLICY, *"\"'\\\n#[]()*?{}|/ ", "/CN=", "(?"]
patterns = st.text("[]()*+?{}|\\^$-:,.1ax/ <=!PLu")
files = st.one_of(
    st.binary(),
    st.lists(st.sampled_from(WORDS) | st.text()).map(lambda words: " ".join(words).encode()),
    patterns.map(lambda text: f'TO Issuer SELF PERMIT Subject "{text}"'.encode()),
    patterns.map(lambda text: f"{POLICY}'\"{text}\"'".encode()),
)


@given(files)
def test_any_file_gives_rules_or_the_parsers_own_error(content):
    for parse in (parse_namespaces, parse_signing_policy):
        try:
            assert all(rule.subject.pattern is not None for rule in parse(content))
        except RuleError as error:
            assert str(error).startswith("line ")


@pytest.mark.parametrize("start", ["", "/CN=", '"', 'TO Issuer "/', f"{POLICY}'"])
def test_no_parser_takes_quadratic_time(start):
    """At this size a quadratic pass takes tens of seconds of CPU, and a linear one a blink."""
    for unit in ('\\"', "\\\n", "'", " ", "/", "/a", "[a ", "*", " #x", "a."):
        content = (start + unit * 40_000 + '"').encode()
        for parse in (parse_namespaces, parse_signing_policy, parse_readers, parse_bans):
            began = time.thread_time()
            with contextlib.suppress(RuleError):
                parse(content)
            assert time.thread_time() - began < 3, (parse, unit)
