from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.net.dn import slash_form
from perfstore.trust.lists import ban_key, dn_key, parse_bans, parse_readers, parse_robots

DN = "/O=Grid/CN=Åse O'Neil/emailAddress=a@example.org"
KEY = dn_key(
    (("/", "O", "Grid"), ("/", "CN", "Åse O'Neil"), ("/", "emailAddress", "a@example.org"))
)


@pytest.mark.parametrize(
    "content",
    [
        DN.encode(),
        f"# Readers\r\n\r\n\t{DN}  \r\n".encode("utf-8-sig"),
        f"{DN}\r".encode("latin-1"),
        f"{DN}\r\n".encode("utf-16"),
        f"{DN}  # on leave".encode(),
        f'"{DN}" griduser'.encode(),
        f"'{DN}'".encode(),
        f"“{DN}”".encode(),
        f"subject= {DN}".encode(),
        DN.replace("Å", r"\xC3\x85").encode(),
        DN.replace("emailAddress", "Email").encode(),
        DN.replace("/O=Grid", "/o = GRID").encode(),
    ],
)
def test_a_readers_file_as_people_save_it(content):
    assert parse_readers(content) == ({KEY}, [])


def test_a_line_that_is_no_dn_is_reported_and_the_rest_is_read():
    readers, problems = parse_readers(f'Our readers\nCN=Ann,O=Grid\n"/CN=open\n{DN}'.encode())
    assert readers == {KEY}
    assert [problem.partition(":")[0] for problem in problems] == ["1", "2", "3"]
    assert "slash form" in problems[1]


def test_a_hash_within_a_name_does_not_admit_the_shorter_name():
    assert parse_readers(b"/CN=Ann #2")[0] == {dn_key((("/", "CN", "Ann #2"),))}


def test_letters_that_only_fold_alike_are_different_people():
    assert parse_readers("/CN=Weiß".encode())[0] != parse_readers(b"/CN=Weiss")[0]
    assert parse_readers("/CN=\N{KELVIN SIGN}im".encode())[0] != parse_readers(b"/CN=Kim")[0]


def test_a_ban_holds_as_an_old_openssl_printed_it():
    assert ban_key((("/", "CN", "a/OU=b"),)) in parse_bans(b"/CN=a/OU=b")[0]


def test_a_robot_needs_a_host_name():
    robots, problems = parse_robots(b'"/CN=Robot a" A.org # ours\n"/CN=Robot b"\n"/CN=c" *.org')
    assert robots == {"/cn=robot a": "a.org"}
    assert len(problems) == 2


values = st.text(st.sampled_from("/+=\\\"'# \tCNx2Få\n\x85") | st.characters(codec="utf-8"))


@given(st.lists(st.tuples(st.just("/"), st.sampled_from(["CN", "O"]), values), min_size=1))
def test_any_subject_can_be_listed_as_the_store_prints_it(attributes):
    text = slash_form(attributes)
    assert parse_readers(f'{text}\n"{text}"'.encode()) == ({dn_key(attributes)}, [])


@given(st.binary() | values.map(lambda text: f"/CN={text}".encode()))
def test_any_bytes_give_entries_or_numbered_problems(content):
    for parse in (parse_readers, parse_bans, parse_robots):
        with suppress(UnicodeError):
            assert all(problem.partition(":")[0].isdigit() for problem in parse(content)[1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Jö", "Tromsø", "Åse Ødegård", "François Müller", "Šimon", "é"])
def test_a_ban_holds_in_each_encoding(name, encoding):
    content = f"ce1.example.org\n/CN={name}\n".encode(encoding)
    assert parse_bans(content) == ({"ce1.example.org", ban_key((("/", "CN", name),))}, [])


def test_a_list_that_is_no_text_is_refused_whole():
    with pytest.raises(UnicodeError, match="UTF-8, UTF-16 or Latin-1"):
        parse_bans(b"/CN=\x81\n")
