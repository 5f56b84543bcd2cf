import subprocess
import warnings
from datetime import datetime, timezone

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import NameOID
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.net.certificates import (
    Certificate,
    host_name,
    read_ca_directory,
    read_certificates,
)
from perflog.internal.net.dn import attributes_of, parse_slash_form, slash_form
from perfstore.demo.authority import Authority, subject_name

values = st.text(st.sampled_from("/+=\\ CNx2F") | st.characters(codec="utf-8"))
attribute = st.tuples(st.sampled_from("/+"), st.sampled_from(["CN", "O", "2.5.4.99"]), values)


@given(values, st.lists(attribute))
def test_no_two_names_share_a_slash_form(first, rest):
    attributes = (("/", "CN", first), *rest)
    text = slash_form(attributes)
    assert parse_slash_form(text) == attributes
    assert text.isprintable()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("host/ce1.example.org", "/CN=host/ce1.example.org"),
        ("Åse Ødegård", "/CN=Åse Ødegård"),
        ("a/CN=b", r"/CN=a\x2FCN=b"),
        ("a\nb", r"/CN=a\x0Ab"),
    ],
)
def test_ordinary_names_look_as_they_always_have(value, text):
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, value)])
    assert slash_form(attributes_of(name)) == text


@pytest.mark.parametrize(
    "text", ["", "*.a.org", "a..org", "../a", "a.org\n", "a b", "10.0.0.1", "\N{KELVIN SIGN}.org"]
)
def test_what_is_no_host_name(text):
    assert host_name(text) is None


def test_a_chain_is_built_and_checked_from_the_directory(authority, tmp_path):
    below = Authority(tmp_path / "below", "Sub CA", parent=authority)
    (leaf,) = read_certificates(below.host("ce1.example.org").cert)
    now = datetime.now(timezone.utc)
    (authority.ca_dir / "0badf00d.r0").write_text("another CA's, and broken")

    directory = read_ca_directory(authority.ca_dir, only_for=leaf)
    chain = directory.chain(leaf)
    assert [member.common_names[0] for member in chain[1:]] == ["Sub CA", "Throwaway CA"]
    assert len(directory.revocation(chain, now).doubts) == 2

    authority.publish_crl(below.credential)
    directory = read_ca_directory(authority.ca_dir, only_for=leaf)
    assert directory.revocation(chain, now).revoked is chain[1]
    assert directory.problems == []


def test_a_namesake_is_not_the_issuer(authority, tmp_path):
    (leaf,) = read_certificates(Authority(tmp_path / "namesake").host("ce1.example.org").cert)
    assert read_ca_directory(authority.ca_dir).chain(leaf) == [leaf]


def test_a_negative_serial_number_is_read_without_a_warning(authority):
    certificate = authority.credential.certificate
    serial = certificate.serial_number
    encoded = serial.to_bytes(serial.bit_length() // 8 + 1, "big")
    der = certificate.public_bytes(Encoding.DER).replace(encoded, b"\x80" + encoded[1:])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert Certificate(der).serial < 0


def test_a_damaged_certificate_raises_only_value_error(authority):
    der = authority.host("ce1.example.org").certificate.public_bytes(Encoding.DER)
    refused = 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for place in range(len(der)):
            for ending in (b"", b"\x00" + der[place + 1 :], b"\xff" + der[place + 1 :]):
                try:
                    Certificate(der[:place] + ending)
                except ValueError:
                    refused += 1
    assert refused > len(der)


def revoked_in(ca_dir, credential):
    (leaf,) = read_certificates(credential.cert)
    directory = read_ca_directory(ca_dir, only_for=leaf)
    assert directory.problems == []
    return directory.revocation(directory.chain(leaf), datetime.now(timezone.utc)).revoked is leaf


@pytest.mark.parametrize("others", [0, 4000], ids=["small", "over 64 KiB"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda crl: crl.public_bytes(Encoding.DER),
        lambda crl: crl.public_bytes(Encoding.DER) + b"\n",
        lambda crl: b"0 days left\n" + crl.public_bytes(Encoding.PEM).replace(b"\n", b"\r\n"),
    ],
    ids=["DER", "DER and a newline", "PEM after text"],
)
@pytest.mark.parametrize("spelt", ["Throwaway CA", "THROWAWAY  ca"])
def test_a_crl_is_honoured_in_any_form_and_size(authority, others, saved, spelt):
    host, now = authority.host("ce1.example.org"), datetime.now(timezone.utc)
    serials = [*range(1, others), host.certificate.serial_number]
    entries = [x509.RevokedCertificateBuilder(serial, now).build() for serial in serials]
    builder = x509.CertificateRevocationListBuilder(subject_name(spelt), now, now, [], entries)
    content = saved(builder.sign(authority.credential.private_key, hashes.SHA256()))
    assert (len(content) > 2**16) == bool(others)
    authority.publish_crl().write_bytes(content)
    assert revoked_in(authority.ca_dir, host)
    assert not revoked_in(authority.ca_dir, authority.host("ce2.example.org"))


def test_a_crl_counts_where_only_the_server_has_its_ca(authority, tmp_path):
    below = Authority(tmp_path / "below", "Sub CA", parent=authority)
    host, other = below.host("ce1.example.org"), below.host("ce2.example.org")
    below.publish_crl(host)
    (authority.ca_dir / f"{below.hash}.0").unlink()
    assert revoked_in(authority.ca_dir, host) and not revoked_in(authority.ca_dir, other)


def test_a_ca_with_openssls_trust_settings_is_read(authority):
    path = authority.ca_dir / f"{authority.hash}.0"
    command = ["openssl", "x509", "-in", path, "-addtrust", "serverAuth", "-trustout"]
    path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    host = authority.host("ce1.example.org")
    authority.publish_crl(host)
    assert revoked_in(authority.ca_dir, host)
