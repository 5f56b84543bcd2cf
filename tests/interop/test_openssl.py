"""RSA certificates, SHA-1 signatures and DNs, as the openssl program makes them."""

import contextlib
import shutil
import ssl
import subprocess
from types import SimpleNamespace

import pytest

from tests.support.serving import StoreThread, connect, line, put_on

CONFIG = """
[ca]
default_ca = old
[old]
database = index
default_crl_days = 9
default_md = sha1
"""


@pytest.fixture
def openssl(tmp_path):
    def run(words, *more):
        command = ["openssl", *words.split(), *more]
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout

    return run


@pytest.fixture
def issue(tmp_path, authority, openssl):
    """From an old grid CA: serial number 0, and SHA-1 on its own certificate and its CRL."""
    openssl(
        "req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.pem -sha1 -set_serial 0 -subj",
        "/O=Grid/CN=Old CA",
    )
    name = openssl("x509 -noout -hash -in ca.pem").decode().strip()
    shutil.copy(tmp_path / "ca.pem", authority.ca_dir / f"{name}.0")
    (tmp_path / "extensions").write_text("authorityKeyIdentifier = keyid, issuer:always")

    def issue(subject, bits=2048, digest="sha256"):
        openssl(f"req -utf8 -newkey rsa:{bits} -nodes -keyout key.pem -out csr -subj", subject)
        signer = "-CA ca.pem -CAkey ca.key -extfile extensions"
        openssl(f"x509 -req -in csr {signer} -{digest} -out cert.pem")
        return SimpleNamespace(cert=tmp_path / "cert.pem", key=tmp_path / "key.pem")

    issue.crl = authority.ca_dir / f"{name}.r0"
    return issue


@pytest.fixture
def store(tmp_path, authority, issue):
    with StoreThread(tmp_path / "store", authority) as running:
        yield running


@pytest.mark.filterwarnings("error::cryptography.utils.CryptographyDeprecationWarning")
def test_an_old_cas_host_uploads_until_a_sha1_crl_revokes_it(store, issue, openssl, tmp_path):
    host = issue(r"/O=Grid/CN=host\/ce1.example.org")
    assert store.put(host, "f", line()).status_code == 201
    (tmp_path / "config").write_text(CONFIG)
    (tmp_path / "index").touch()
    as_ca = "ca -config config -cert ca.pem -keyfile ca.key"
    openssl(f"{as_ca} -revoke cert.pem")
    issue.crl.write_bytes(openssl(f"{as_ca} -gencrl"))
    assert "is revoked" in store.put(host, "f", line()).json()["error"]


@pytest.mark.parametrize("weakness", [{"bits": 1024}, {"digest": "sha1"}])
def test_a_weak_certificate_is_refused(store, issue, caplog, weakness):
    host = issue(r"/O=Grid/CN=host\/ce1.example.org", **weakness)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.load_verify_locations(store.authority.credential.cert)
    context.load_cert_chain(host.cert, host.key)
    with contextlib.suppress(ssl.SSLError), connect(store, host, context) as connection:
        put_on(connection, line())
    assert "ce1.example.org (issuer /O=Grid/CN=Old CA) has too weak" in caplog.text
    assert store.query("hosts") == []


@pytest.mark.parametrize(
    "subject",
    [r"/O=Grid/CN=host\/a.org", "/O=Firma A\\/S/CN=Åse O'Neil/emailAddress=a\\+b@example.org"],
)
def test_the_subject_that_openssl_prints_admits_a_reader(store, issue, openssl, subject):
    reader = issue(subject)
    store.readers_file.write_bytes(openssl("x509 -noout -subject -nameopt compat -in cert.pem"))
    assert store.request("GET", "/v1/hosts", reader).status_code == 200
