import pytest

from perflog.internal.config.load import load_config
from perflog.internal.errors import PerflogError
from perforator.agent import worker
from perforator.agent.publishing import Publishing


def test_a_healthy_session_does_not_outlive_the_stores_revocation(store, tmp_path, monkeypatch):
    subject = Publishing(load_config(store.compute_element(tmp_path / "ce")), period=900)

    def whoami():
        return subject.session().get(f"{store.url}/v1/whoami").json()["name"]

    assert whoami() == "ce1.example.org"
    store.authority.publish_crl(store.credential)
    assert whoami() == "ce1.example.org"
    monkeypatch.setattr(worker, "_SESSION_LIFE", 0)
    with pytest.raises(PerflogError, match="revoked"):
        whoami()
