"""Which certificates may upload, each tried over real TLS."""

import dataclasses
import ssl

import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from perfstore.demo.authority import CLIENT_AUTH, SERVER_AUTH, Authority, _make, subject_name
from tests.support.commands import wait_for
from tests.support.serving import StoreThread, client_context, connect, line, put_on
from tests.support.uploads import packs

CE = "ce1.example.org"
CA = "/DC=org/DC=example/CN=Throwaway CA"


def policy(last):
    oid = x509.ObjectIdentifier(f"1.2.840.113612.5.2.3.3.{last}")
    return [x509.CertificatePolicies([x509.PolicyInformation(oid, None)])]


def name(**attributes):
    oids = {"O": NameOID.ORGANIZATION_NAME, "CN": NameOID.COMMON_NAME}
    return x509.Name([x509.NameAttribute(oids[key], value) for key, value in attributes.items()])


def with_chain(credential, *issuers):
    """The same credential, sending its issuers along."""
    path = credential.cert.with_name("chain.pem")
    path.write_bytes(b"".join(member.cert.read_bytes() for member in (credential, *issuers)))
    return dataclasses.replace(credential, cert=path)


def uninstall(authority):
    (authority.ca_dir / f"{authority.hash}.0").unlink()


def accepted(store, credential):
    response = store.put(credential, "data.perflog", line())
    assert response.status_code in (200, 201), response.text
    return True


def forbidden(store, credential):
    """The reason of the 403."""
    before = [pack.read_bytes() for pack in packs(store.data)]
    response = store.put(credential, "data.perflog", line(value=403))
    assert response.status_code == 403, response.text
    assert [pack.read_bytes() for pack in packs(store.data)] == before
    return response.json()["error"]


@pytest.mark.parametrize(
    ("subject", "options", "uploader"),
    [
        (CE, {"names": [CE], "usages": [CLIENT_AUTH]}, CE),
        (CE, {"names": [CE], "usages": [SERVER_AUTH]}, CE),
        (CE, {"names": [CE]}, CE),
        (f"host/{CE}", {}, CE),
        ("CE1.Example.ORG", {"usages": [SERVER_AUTH]}, CE),
        (CE, {"extensions": policy(2)}, CE),
        (CE, {"names": ["a.example.org"]}, CE),
        ("Our cluster", {"names": ["z.example.org", "*.a.org", "B.example.org"]}, "b.example.org"),
        ("*.example.org", {"names": ["*.example.org", CE]}, CE),
    ],
)
def test_a_host_uploads_under_its_name(store, authority, caplog, subject, options, uploader):
    credential = authority.issue(subject, **options)
    assert store.put(credential, "data.perflog", line("elsewhere")).status_code == 201
    assert [record["host"] for record in store.query("records")] == [uploader]
    assert (
        f"stored data.perflog from {credential.subject} at 127.0.0.1 as {uploader}" in caplog.text
    )


@pytest.mark.parametrize(
    ("subject", "options", "reason"),
    [
        ("Ann Smith", {"usages": [CLIENT_AUTH]}, "personal"),
        ("first.last", {"usages": [CLIENT_AUTH]}, "personal"),
        ("first.last", {}, "personal"),
        (CE, {"names": [CE], "extensions": policy(3)}, "personal"),
        ("Robot: monitoring", {"names": [CE]}, "robot"),
        (CE, {"names": [CE], "extensions": policy("1.2")}, "robot"),
        ("*.example.org", {"names": ["*.example.org"]}, "no host name"),
        ("host/../../etc", {}, "no host name"),
        (CE, {"names": [CE], "usages": [ExtendedKeyUsageOID.CODE_SIGNING]}, "not for TLS"),
    ],
)
def test_other_kinds_are_told_why_not(store, authority, caplog, subject, options, reason):
    credential = authority.issue(subject, **options)
    error = forbidden(store, credential)
    assert reason in error
    assert f"from {credential.subject} at 127.0.0.1: 403 {error}" in caplog.text


def proxy_of(authority, extensions):
    host = authority.host(CE)
    subject = x509.Name([*host.certificate.subject, x509.NameAttribute(NameOID.COMMON_NAME, "1")])
    return with_chain(_make(authority.directory, subject, host, extensions), host)


PROXY_INFO = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14"), bytes.fromhex("300c300a06082b06010505071501")
)
STRANGERS = {
    "did not return a certificate": lambda ca: None,
    "is self-signed": lambda ca: _make(ca.directory, subject_name(CE), None, []),
    "is from an unknown CA": lambda ca: Authority(ca.directory / "x", "Other CA").host(CE),
    "(issuer /DC=org/DC=example/CN=Throwaway CA) is from an unknown CA": (
        lambda ca: Authority(ca.directory / "namesake").host(CE)
    ),
    "has expired": lambda ca: ca.issue(CE, names=[CE], valid_days=(-9, -1)),
    "is not yet valid": lambda ca: ca.issue(CE, names=[CE], valid_days=(1, 9)),
    "is a proxy": lambda ca: proxy_of(ca, [PROXY_INFO]),
    "as for a proxy": lambda ca: proxy_of(ca, []),
}


@pytest.mark.parametrize("reason", STRANGERS)
def test_a_stranger_gets_an_alert_and_a_line_in_the_log(store, authority, caplog, reason):
    credential = STRANGERS[reason](authority)
    with pytest.raises(requests.exceptions.SSLError, match="ALERT"):
        store.put(credential, "data.perflog", line() * 20_000)
    (logged,) = [text for text in caplog.messages if "refused a handshake from 127.0.0.1" in text]
    assert reason in logged
    assert credential is None or f"/CN={CE}" in logged
    assert store.query("hosts") == []


def test_tls_1_2_has_the_same_rules(store, authority):
    def attempt(credential):
        context = client_context(store, credential)
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        with connect(store, credential, context) as connection:
            return put_on(connection, line())[0]

    assert attempt(authority.issue(CE, names=[CE], usages=[SERVER_AUTH])) == 201
    with pytest.raises(ssl.SSLError, match="EXPIRED"):
        attempt(authority.issue(CE, names=[CE], valid_days=(-9, -1)))


def test_a_cas_own_certificate_is_no_caller(store, authority):
    assert "CA's own" in forbidden(store, authority.credential)


def test_an_intermediate_for_servers_only_is_forgiven(store, authority, tmp_path):
    usage = [x509.ExtendedKeyUsage([SERVER_AUTH])]
    web_ca = Authority(tmp_path / "web", "Web CA", parent=authority, extensions=usage)
    assert accepted(store, web_ca.issue(CE, names=[CE], usages=[SERVER_AUTH]))


def test_a_host_cannot_write_under_anothers_name(store, authority):
    credential = authority.host(CE, "alias.example.org", "*.example.org")
    claimed = [CE, "alias.example.org", "ce2.example.org", "*.example.org", "-"]
    store.put(credential, "data.perflog", b"".join(map(line, claimed, range(5))))
    stored = {record["value"]: record["host"] for record in store.query("records")}
    assert stored == {0: CE, 1: "alias.example.org", 2: CE, 3: CE, 4: CE}


def test_a_host_cannot_continue_anothers_file(store, authority):
    store.put(authority.host(CE), "shared.perflog", line(), offset=0)
    other = authority.host("ce2.example.org")
    response = store.put(other, "shared.perflog", line(), offset=len(line()))
    assert (response.status_code, response.json()["end"]) == (409, 0)


def test_a_robot_uploads_only_under_the_name_that_it_is_given(store, authority):
    robot = authority.issue("Robot: delivery", names=[CE])
    store.robots_file.write_text(f'"{robot.subject}" DDS.example.org\n')
    assert accepted(store, robot)
    assert [record["host"] for record in store.query("records")] == ["dds.example.org"]
    store.robots_file.write_text("")
    assert "robot" in forbidden(store, robot)


def test_the_robot_map_does_not_admit_a_person(store, authority):
    person = authority.person("Ann Smith")
    store.robots_file.write_text(f'"{person.subject}" {CE}\n')
    assert "personal" in forbidden(store, person)


@pytest.mark.parametrize("ban", [f"/DC=org/DC=example/CN={CE}", CE.upper(), "alias.example.org"])
def test_a_ban_applies_at_once_and_to_no_one_else(store, authority, ban):
    credential = authority.host(CE, "alias.example.org")
    assert accepted(store, credential)
    store.bans_file.write_text(ban + "\n")
    assert "ban list" in forbidden(store, credential)
    assert accepted(store, authority.host("ce2.example.org"))
    store.bans_file.unlink()
    assert "ban list" in forbidden(store, credential)
    store.bans_file.write_text("")
    assert accepted(store, credential)


def test_a_whole_ca_can_be_banned(store, authority, tmp_path):
    below = Authority(tmp_path / "below", "Sub CA", parent=authority)
    store.bans_file.write_text(below.credential.subject)
    assert "Sub CA is on the store's ban list" in forbidden(store, below.host(CE))


class TestRevocation:
    def test_a_missing_or_expired_crl_is_a_warning(self, store, authority, caplog):
        credential = authority.host(CE)
        assert accepted(store, credential)
        assert f"CA {CA} has no CRL; accepting {credential.subject}" in caplog.text
        authority.publish_crl(valid_days=(-9, -1))
        assert accepted(store, credential)
        assert f"CA {CA} has an expired CRL" in caplog.text

    def test_require_crl_refuses_them(self, tmp_path, authority):
        credential = authority.host(CE)
        with StoreThread(tmp_path / "store", authority, require_crl=True) as store:
            assert "has no CRL" in store.put(credential, "f", line()).json()["error"]
            authority.publish_crl(valid_days=(-9, -1))
            assert "expired CRL" in store.put(credential, "f", line()).json()["error"]
            authority.publish_crl()
            assert store.put(credential, "f", line()).status_code == 201

    @pytest.mark.parametrize("valid_days", [(-1, 30), (-9, -1)])
    def test_a_revoked_host_is_refused(self, store, authority, valid_days):
        credential = authority.host(CE)
        authority.publish_crl(credential, valid_days=valid_days)
        assert f"{credential.subject} is revoked" in forbidden(store, credential)
        assert accepted(store, authority.host(CE))

    @pytest.mark.parametrize("encoding", [Encoding.DER, Encoding.PEM])
    def test_so_is_a_host_at_the_end_of_a_long_crl(self, store, authority, encoding):
        credential, ca = authority.host(CE), authority.credential
        start, end = ca.certificate.not_valid_before_utc, ca.certificate.not_valid_after_utc
        serials = [*range(2**150, 2**150 + 5000), credential.certificate.serial_number]
        entries = [x509.RevokedCertificateBuilder(serial, start).build() for serial in serials]
        crl = x509.CertificateRevocationListBuilder(ca.certificate.subject, start, end, [], entries)
        content = crl.sign(ca.private_key, hashes.SHA256()).public_bytes(encoding)
        (authority.ca_dir / f"{authority.hash}.r0").write_bytes(content)
        assert f"{credential.subject} is revoked" in forbidden(store, credential)

    @pytest.mark.parametrize("installed", [True, False])
    def test_so_is_a_host_of_a_revoked_intermediate(self, store, authority, tmp_path, installed):
        below = Authority(tmp_path / "below", "Sub CA", parent=authority)
        credential = below.host(CE)
        if not installed:
            uninstall(below)
            credential = with_chain(credential, below.credential)
        assert accepted(store, credential)
        authority.publish_crl(below.credential)
        assert "Sub CA is revoked" in forbidden(store, credential)

    def test_on_an_open_connection(self, store, authority):
        credential = authority.host(CE)
        with connect(store, credential) as connection:
            assert put_on(connection, line(value=1))[0] == 201
            authority.publish_crl(credential)
            assert put_on(connection, line(value=2))[0] == 403
        assert [record["value"] for record in store.query("records")] == [1]

    @pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
    def test_for_a_client_that_offers_its_old_session(self, store, authority, version):
        credential = authority.host(CE)
        context = client_context(store, credential)
        context.maximum_version = version
        with connect(store, credential, context) as connection:
            assert put_on(connection, line())[0] == 201
            session = connection.session
        with connect(store, credential, context, session) as connection:
            assert put_on(connection, line())[0] == 200
        authority.publish_crl(credential)
        with connect(store, credential, context, session) as connection:
            status, body = put_on(connection, line())
            assert not connection.session_reused
        assert (status, body["error"]) == (403, f"the certificate {credential.subject} is revoked")

    def test_a_forged_crl_counts_for_nothing(self, store, authority, tmp_path, caplog):
        credential = authority.host(CE)
        forged = Authority(tmp_path / "namesake").publish_crl(credential)
        forged.rename(authority.ca_dir / forged.name)
        assert accepted(store, credential)
        assert "has a CRL with a bad signature" in caplog.text

    def test_a_half_written_crl_undoes_no_revocation(self, store, authority, caplog):
        credential = authority.host(CE)
        crl = authority.publish_crl(credential)
        assert "revoked" in forbidden(store, credential)
        crl.write_bytes(crl.read_bytes()[:100])
        wait_for(lambda: "revoked" in forbidden(store, credential) and "cut off" in caplog.text)
        assert "revoked" in forbidden(store, credential)

    def test_a_certificate_that_expires_on_an_open_connection(self, store, authority):
        seconds = 3
        while True:  # Again with more time, if this machine is too busy to connect so soon.
            credential = authority.issue(CE, names=[CE], valid_days=(-1, seconds / 86400))
            try:
                with connect(store, credential) as connection:
                    wait_for(lambda: put_on(connection, line())[0] == 403)
                    break
            except ssl.SSLError:
                seconds *= 2
                assert seconds < 60


def write_rules(authority, text, form="namespaces"):
    (authority.ca_dir / f"{authority.hash}.{form}").write_text(text)


class TestNamespaces:
    @pytest.mark.parametrize(
        ("form", "text"),
        [
            ("namespaces", 'TO Issuer SELF \\\n  PERMIT Subject "/DC=org/DC=example/.*"\n'),
            ("namespaces", f'TO Issuer "{CA}" PERMIT Subject "/DC=org/DC=example/.*"'),
            (
                "signing_policy",
                f"access_id_CA X509 '{CA}'\npos_rights globus CA:sign\n"
                'cond_subjects globus \'"/C=NO/*" "/DC=org/DC=example/*"\'\n',
            ),
        ],
    )
    def test_a_subject_must_lie_inside(self, store, authority, form, text):
        outsider = authority.issue(name(O="Shop", CN=CE), names=[CE])
        assert accepted(store, outsider)
        write_rules(authority, text, form)
        assert f"/O=Shop/CN={CE} is outside the namespace of CA {CA}" in forbidden(store, outsider)
        assert accepted(store, authority.host(CE))

    def test_a_listed_reader_must_too(self, store, authority):
        write_rules(authority, 'TO Issuer SELF PERMIT Subject "/O=Grid/.*"')
        assert store.request("GET", "/v1/hosts", store.reader).status_code == 403

    def test_a_roots_file_binds_the_root_and_its_intermediates(self, store, authority, tmp_path):
        grid = Authority(tmp_path / "grid", "Grid CA", parent=authority)
        web = Authority(tmp_path / "web", "Web CA", parent=authority)
        write_rules(
            authority,
            'TO Issuer SELF PERMIT Subject ".*/CN=(Grid CA|Test Reader)"\n'
            f'TO Issuer "{grid.credential.subject}" PERMIT Subject "/O=Grid/.*"\n',
        )
        assert accepted(store, grid.issue(name(O="Grid", CN=CE), names=[CE]))
        assert "outside" in forbidden(store, grid.host(CE))
        assert "Web CA is outside" in forbidden(store, web.host(CE))

    def test_an_intermediate_that_the_client_brings_is_not_free(self, store, authority, tmp_path):
        below = Authority(tmp_path / "below", "Sub CA", parent=authority)
        write_rules(authority, 'TO Issuer SELF PERMIT Subject "/DC=org/DC=example/.*"')
        outsider = with_chain(below.issue(name(O="Shop", CN=CE), names=[CE]), below.credential)
        assert accepted(store, outsider)
        uninstall(below)
        assert "outside" in forbidden(store, outsider)
        assert accepted(store, with_chain(below.host(CE), below.credential))

    @pytest.mark.parametrize("organisation", ["Grid/x", "Grid/CN=x", "Grid/"])
    def test_a_slash_in_a_value_is_no_way_in(self, store, authority, organisation):
        write_rules(authority, 'TO Issuer SELF PERMIT Subject "/(O=Grid|DC=org)/.*"')
        assert accepted(store, authority.issue(name(O="Grid", CN=f"host/{CE}")))
        intruder = authority.issue(name(O=organisation, CN=CE), names=[CE])
        assert "outside" in forbidden(store, intruder)

    def test_unreadable_rules_shut_out_that_ca_alone(self, store, authority, tmp_path, caplog):
        below = Authority(tmp_path / "below", "Sub CA", parent=authority)
        write_rules(below, 'TO Issuer SELF PERMIT Subject "/O=Grid/.*')
        assert f"cannot read {below.hash}.namespaces" in forbidden(store, below.host(CE))
        assert "line 1: a quote is not closed" in caplog.text
        assert accepted(store, authority.host(CE))
