"""Any DN, list or namespace file gives a result or our own error, and names never collide."""

import contextlib
import fnmatch

from hypothesis import example, given
from hypothesis import strategies as st

from perflog.internal.net.dn import parse_slash_form, slash_form
from perfstore.trust.lists import dn_key, parse_bans, parse_readers, parse_robots
from perfstore.trust.namespaces import RuleError, parse_namespaces, parse_signing_policy


def joined(*pieces, most=12):
    """Text made of the pieces that mean something to a parser, and of any other characters."""
    piece = st.one_of(st.sampled_from(pieces), st.sampled_from(pieces), st.text(max_size=2))
    return st.lists(piece, max_size=most).map("".join)


DN_PIECES = ["/", "+", "=", "CN", "/CN=", "/E=", "\\", "\\x", "2F", "C3", " ", "#", '"', "'", "ø"]
VALUES = joined(*DN_PIECES, most=6)
LABELS = st.sampled_from(["CN", "O", "emailAddress", "1.2.3"])
NAMES = st.builds(
    lambda first, rest: (first, *rest),
    st.tuples(st.just("/"), LABELS, VALUES),
    st.lists(st.tuples(st.sampled_from("/+"), LABELS, VALUES), max_size=3),
)
PATTERNS = joined(*".*+?()[]{}|^$\\/-", "[:alpha:]", "(?", "{9999999999}", "/E=", "[a b]", "\\x")
RULE_PIECES = ["TO ", "Issuer ", "SELF ", "PERMIT ", "DENY ", "Subject ", '"/CN=a" ', "\\\n", "\n"]
RULE_PIECES += [
    "access_id_CA X509 ",
    "pos_rights globus CA:sign ",
    "cond_subjects globus ",
    *"'\"#",
]
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "latin-1"])
POLICY = "access_id_CA X509 '/CN=CA' pos_rights globus CA:sign cond_subjects globus '\"{}\"'"


def files(texts):
    encoded = st.builds(lambda text, name: text.encode(name, "replace"), texts, ENCODINGS)
    return st.one_of(encoded, st.binary(max_size=40))


@given(NAMES)
def test_a_printed_dn_reads_back_as_itself(name):
    assert parse_slash_form(slash_form(name)) == name


@given(NAMES, st.sampled_from(["{}", '"{}" alice', "subject={}\r\n", "{} # a comment"]), ENCODINGS)
def test_the_line_that_the_store_suggests_admits_that_reader_alone(name, form, encoding):
    content = form.format(slash_form(name)).encode(encoding if encoding == "utf-16" else "utf-8")
    assert parse_readers(content) == ({dn_key(name)}, [])


@given(joined(*DN_PIECES))
@example(r"/CN=\xC3")
def test_any_text_is_a_dn_with_one_printed_form_or_is_refused(text):
    try:
        name = parse_slash_form(text)
    except ValueError as error:
        assert str(error).startswith("not "), "the message is to follow a line's number"
    else:
        assert parse_slash_form(slash_form(name)) == name


@given(files(joined(*DN_PIECES, "\n", "\r", "subject=", "“", "”", " ce1.example.org")))
def test_any_list_gives_entries_and_numbered_problems(content):
    for parse in (parse_readers, parse_bans, parse_robots):
        with contextlib.suppress(UnicodeError):
            entries, problems = parse(content)
            assert all(entry.isprintable() for entry in entries)
            assert all(problem.partition(":")[0].isdigit() for problem in problems)


@given(
    files(
        joined(*RULE_PIECES, most=20)
        | PATTERNS.map('TO Issuer SELF PERMIT Subject "{}"'.format)
        | PATTERNS.map(POLICY.format)
    )
)
def test_any_rule_file_gives_rules_or_names_its_line(content):
    for parse in (parse_namespaces, parse_signing_policy):
        try:
            for rule in parse(content):
                rule.subject.fullmatch("/O=Grid/CN=a")
        except RuleError as error:
            assert str(error).startswith("line ")


@given(st.text("ab.*?+($ ", max_size=8), st.text("ab.+($ ", max_size=8))
def test_a_signing_policy_matches_as_a_glob(glob, value):
    (rule,) = parse_signing_policy(POLICY.format(f"/CN={glob}").encode())
    assert bool(rule.subject.fullmatch(f"/CN={value}")) == fnmatch.fnmatchcase(value, glob)


def test_a_policy_of_many_stars_is_matched_without_backtracking():
    (rule,) = parse_signing_policy(POLICY.format("/CN=" + "*a" * 40 + "*b").encode())
    assert not rule.subject.fullmatch("/CN=" + "a" * 200)
