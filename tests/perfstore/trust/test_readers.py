"""Reading is closed."""

import shutil

import pytest
from cryptography import x509
from cryptography.x509.oid import NameOID

from perfstore.demo.authority import Authority
from tests.support.serving import answer, connect, line, send_head


def whoami(store, credential):
    return store.request("GET", "/v1/whoami", credential).json()


def test_whoami_gives_name_and_rights(store, authority):
    authority.publish_crl()
    assert whoami(store, authority.host("ce1.example.org", "a.example.org")) == {
        "name": "ce1.example.org",
        "names": ["ce1.example.org", "a.example.org"],
        "subject": "/DC=org/DC=example/CN=ce1.example.org",
        "issuer": "/DC=org/DC=example/CN=Throwaway CA",
        "kind": "host",
        "upload": True,
        "reader": False,
        "warnings": [],
    }
    reader = whoami(store, store.reader)
    assert [reader[key] for key in ("name", "upload", "reader")] == [None, False, True]


def test_a_host_reads_only_its_own_records_until_it_is_listed(store, authority):
    first, second = authority.host("ce1.example.org"), authority.host("ce2.example.org")
    store.put(first, "f", line("ce1.example.org"))
    store.put(second, "f", line("ce2.example.org"))
    for route in ("records", "summary?by=host"):
        seen = store.request("GET", f"/v1/{route}", first).text
        assert "ce1.example.org" in seen
        assert "ce2.example.org" not in seen
    assert store.request("GET", "/metrics", first).status_code == 403
    store.readers_file.write_text(first.subject)
    assert "ce2.example.org" in store.request("GET", "/v1/records", first).text


@pytest.mark.parametrize("common_name", ["Ann Smith", "Åse O'Neil #2", ' a/CN=b\n"c" # d\\'])
def test_the_403_gives_the_line_that_admits_a_reader(store, authority, common_name):
    person = authority.person(common_name)
    response = store.request("GET", "/v1/hosts", person)
    assert response.status_code == 403
    store.readers_file.write_text(response.json()["error"].partition("readers file: ")[2], "utf-8")
    assert store.request("GET", "/v1/hosts", person).status_code == 200


def test_a_cn_with_a_slash_does_not_pass_for_a_reader(store, authority):
    def person(*common_names):
        parts = [x509.NameAttribute(NameOID.COMMON_NAME, name) for name in common_names]
        return authority.issue(x509.Name(parts))

    store.readers_file.write_text("/CN=jdoe/CN=J Doe\n")
    assert whoami(store, person("jdoe", "J Doe"))["reader"]
    assert not whoami(store, person("jdoe/CN=J Doe"))["reader"]
    assert not whoami(store, person("jdoe", "J Doe "))["reader"]


@pytest.mark.parametrize(
    "withdraw",
    [
        lambda store: store.readers_file.write_text("# nobody\n"),
        lambda store: store.readers_file.unlink(),
        lambda store: store.bans_file.write_text(store.reader.subject),
        lambda store: store.authority.publish_crl(store.reader),
        lambda store: (store.authority.ca_dir / f"{store.authority.hash}.0").unlink(),
    ],
    ids=["removed", "file deleted", "banned", "revoked", "CA removed"],
)
def test_a_reader_loses_its_right_on_an_open_connection(store, withdraw):
    with connect(store, store.reader) as connection:
        send_head(connection, "GET", "/v1/whoami")
        assert answer(connection)[1]["reader"]
        withdraw(store)
        send_head(connection, "GET", "/v1/hosts")
        assert answer(connection)[0] == 403


@pytest.mark.parametrize("fault", ["an expired CRL", "a CRL with a bad signature"])
def test_no_one_reads_on_an_unsound_crl_and_hosts_still_upload(store, authority, tmp_path, fault):
    if fault == "an expired CRL":
        authority.publish_crl(valid_days=(-9, -1))
    else:
        (namesake := Authority(tmp_path / "namesake")).publish_crl()
        shutil.copy(namesake.ca_dir / f"{namesake.hash}.r0", authority.ca_dir)
    host = authority.host("ce1.example.org")
    assert store.put(host, "f", line()).status_code == 201
    for caller in (store.reader, host):
        for path in ("/", "/v1/records", "/v1/findings", "/v1/watch", "/metrics", "/metrics/store"):
            response = store.request("GET", path, caller)
            assert (response.status_code, fault in response.text) == (403, True), path
    assert not whoami(store, store.reader)["reader"]
    authority.publish_crl()
    assert len(store.query("records")) == 1
