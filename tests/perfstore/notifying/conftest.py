import io
import logging

import pytest

from perfstore.notifying import mail
from tests.support.receivers import mail_server, webhook


@pytest.fixture
def log(caplog):
    """All that reaches the store's log. `caplog` also has what does not propagate."""
    caplog.set_level(logging.DEBUG)
    logging.root.addHandler(handler := logging.StreamHandler(io.StringIO()))
    yield handler.stream.getvalue
    logging.root.removeHandler(handler)


@pytest.fixture
def hook():
    with webhook() as opened:
        yield opened


@pytest.fixture
def mailbox(monkeypatch, tmp_path):
    """It stands for the host's mail system, which has no sendmail until a test writes one."""
    with mail_server() as opened:
        monkeypatch.setattr(mail, "SMTP_SERVER", ("127.0.0.1", opened.port))
        monkeypatch.setattr(mail, "SENDMAIL", str(tmp_path / "sendmail"))
        yield opened
