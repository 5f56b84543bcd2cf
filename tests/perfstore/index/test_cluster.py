import ssl

import pytest

from perflog.internal.errors import UsageError
from perfstore.index.opensearch import SearchCluster


def cluster(url, **settings):
    return SearchCluster.from_url(
        url, {f"PERFSTORE_OPENSEARCH_{k}": str(v) for k, v in settings.items()}
    )


@pytest.mark.parametrize(
    ("url", "meant"),
    [
        ("http://localhost:9200/", "http://localhost:9200"),
        ("https://[::1]/search/", "https://[::1]:443/search"),
    ],
)
def test_urls(url, meant):
    assert cluster(url).url == meant


def test_a_ca_need_not_pass_the_strict_checks_of_python_3_13(monkeypatch):
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda **_: context)
    tls = cluster("https://localhost").tls
    assert not tls.verify_flags & ssl.VERIFY_X509_STRICT
    assert tls.check_hostname and tls.verify_mode == ssl.CERT_REQUIRED


def test_the_password_comes_from_a_file_and_is_never_shown(tmp_path):
    (tmp_path / "password").write_bytes(b"s3 cret\r\n")
    found = cluster("https://localhost", USER="store", PASSWORD_FILE=tmp_path / "password")
    assert found.login == ("store", "s3 cret")
    assert "cret" not in repr(found)


@pytest.mark.parametrize(
    ("url", "settings", "cause"),
    [
        ("localhost:9200", {}, "is not a URL"),
        ("https://localhost:port", {}, "is not a URL"),
        ("https://localhost/?token=secret", {}, "is not a URL"),
        ("https://store:secret@localhost", {}, "PASSWORD_FILE instead"),
        ("https://localhost", {"USER": "store"}, "needs both"),
        ("https://localhost", {"USER": "store", "PASSWORD_FILE": "/no/file"}, "No such file"),
        ("http://search.example.org", {"USER": "store", "PASSWORD": "secret"}, "in the clear"),
        ("http://localhost", {"CA": "/no/file"}, "not https"),
        ("https://localhost", {"CA": "/no/file"}, "/no/file: No such file"),
        ("https://localhost", {"CERT": __file__}, "not a certificate"),
        ("https://localhost", {"KEY": __file__}, "CERT is not"),
    ],
)
def test_bad_settings_name_their_cause(url, settings, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        cluster(url, **settings)
    assert "secret" not in str(raised.value)
