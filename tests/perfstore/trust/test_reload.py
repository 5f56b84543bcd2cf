"""Files that change under a running store, and files that are wrong from the start."""

import os
import shutil

import pytest
import requests
from cryptography.hazmat.primitives import serialization

from perflog.internal.errors import UsageError
from perfstore.demo.authority import Authority
from perfstore.trust.reload import Trust
from tests.support.commands import wait_for
from tests.support.serving import connect, line


def shown_name(store):
    with connect(store, store.reader) as connection:
        return connection.getpeercert()["subjectAltName"][-1][1]


def test_a_ca_can_be_added_and_removed(store, authority, tmp_path):
    other = Authority(tmp_path / "other", "Other CA")
    credential = other.host("ce1.example.org")
    link = authority.ca_dir / f"{other.hash}.0"
    link.symlink_to(other.credential.cert)
    assert store.put(credential, "f", line()).status_code == 201
    link.unlink()
    with pytest.raises(requests.exceptions.SSLError, match="UNKNOWN_CA"):
        store.put(credential, "f", line())


def test_a_pem_file_is_not_trusted_for_lying_there(store, authority, tmp_path):
    other = Authority(tmp_path / "other", "Other CA")
    shutil.copy(other.credential.cert, authority.ca_dir / "other.pem")
    with pytest.raises(requests.exceptions.SSLError, match="UNKNOWN_CA"):
        store.put(other.host("ce1.example.org"), "f", line())


def test_a_crl_rewritten_behind_a_link_is_found(store, authority, tmp_path):
    credential = authority.host("ce1.example.org")
    revoking = authority.publish_crl(credential).read_bytes()
    link = authority.publish_crl()
    link.symlink_to(link.rename(tmp_path / "elsewhere.crl"))
    assert store.put(credential, "f", line()).status_code == 201
    (tmp_path / "elsewhere.crl").write_bytes(revoking)
    wait_for(lambda: store.put(credential, "f", line()).status_code == 403)


def test_the_stores_certificate_changes_once_its_key_has_too(store, authority, caplog):
    renewed = authority.host("localhost", "127.0.0.1", "renewed.example.org")
    shutil.copy(renewed.cert, store.credential.cert)
    wait_for(lambda: shown_name(store) == "127.0.0.1" and "is not the key of" in caplog.text)
    shutil.copy(renewed.key, store.credential.key)
    wait_for(lambda: shown_name(store) == "renewed.example.org")


def test_bad_files_in_the_ca_directory_stop_nothing(store, authority, caplog):
    (authority.ca_dir / "00000001.0").write_text("<html>404</html>")
    (authority.ca_dir / "00000002.0").symlink_to("nowhere")
    (authority.ca_dir / "00000003.r0").write_bytes(b"\x30\x82junk")
    os.mkfifo(authority.ca_dir / "00000004.namespaces")
    assert store.put(authority.host("ce1.example.org"), "f", line()).status_code == 201
    for name in ("00000001.0", "00000002.0", "00000003.r0", "00000004.namespaces"):
        assert caplog.text.count(name) == 1


def test_a_ca_directory_that_vanishes_leaves_its_crls_in_force(store, authority, caplog):
    good, revoked = authority.host("ce1.example.org"), authority.host("ce2.example.org")
    authority.publish_crl(revoked)
    assert store.put(revoked, "f", line()).status_code == 403
    authority.ca_dir = authority.ca_dir.rename(authority.ca_dir.with_name("moved"))
    assert store.put(good, "f", line()).status_code == 201
    assert store.put(revoked, "f", line()).status_code == 403
    assert "the CAs read before stay in force" in caplog.text


def test_a_wrong_file_at_the_start_is_named(authority, tmp_path):
    server, missing = authority.host("localhost"), tmp_path / "missing"
    encrypted = tmp_path / "encrypted.pem"
    encrypted.write_bytes(
        server.private_key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"secret"),
        )
    )
    (tmp_path / "readers").touch()
    good = {
        "cert": server.cert,
        "key": server.key,
        "ca_dir": authority.ca_dir,
        "readers": tmp_path / "readers",
    }
    for option, path, cause in [
        *((option, missing, "No such file") for option in (*good, "bans", "robots")),
        ("cert", server.key, "no CERTIFICATE"),
        ("key", server.cert, "no private key"),
        ("key", encrypted, "encrypted"),
        ("key", authority.host("other").key, "is not the key of"),
        ("ca_dir", tmp_path, "holds no CA"),
        ("readers", tmp_path, "Is a directory"),
    ]:
        with pytest.raises(UsageError, match=f"{path}.*{cause}"):
            Trust(**{**good, option: path})
