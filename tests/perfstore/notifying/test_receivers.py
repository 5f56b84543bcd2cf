"""The file of receivers, the ways of delivery, and the store's option."""

import re

import pytest
from click.testing import CliRunner

from perflog.internal.errors import PerflogError, UsageError
from perfstore.__main__ import main
from perfstore.notifying import mail, notifier
from perfstore.notifying.mail import Mail
from perfstore.notifying.message import Message
from perfstore.notifying.receivers import Service, read_checked
from tests.perfstore.notifying.telling import heartbeat
from tests.support.commands import wait_for
from tests.support.receivers import SECRET
from tests.support.serving import StoreThread

ODD = "wn1\r\nBcc: x@example.org =?utf-8?q?=0A?= @channel <!here> [a](http://x) *b* `c` Zoë\n.\n"
SPELT = ODD.replace("\r", "\\r").replace("\n", "\\n")
MESSAGE = Message(ODD, [ODD], ["See more: https://store.example.org/incident?id=k7"])


@pytest.fixture
def listed(tmp_path):
    def write(text, mode=0o640, encoding="utf-8"):
        (tmp_path / "receivers").write_bytes(text.encode(encoding))
        (tmp_path / "receivers").chmod(mode)
        return tmp_path / "receivers"

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_people_save_it(listed, hook, encoding):
    url = hook.url()
    path = listed(f"#Ours\r\n\r\n  {url}  # The chat\r\n{url}\r\n # {url}2", encoding=encoding)
    assert [(each.address, each.name) for each in read_checked(path)] == [
        (url, f"line 3 of {path}")
    ]


@pytest.mark.parametrize(
    "line",
    ["{}", "nosuch://{}", "mmost://{}", "json://[{}", "json://127.0.0.1/{} json://127.0.0.1"],
)
def test_a_bad_line_is_named_by_its_number_alone(listed, hook, line, log):
    with pytest.raises(UsageError, match=r"^line 2 of ") as raised:
        read_checked(listed(f"{hook.url()}\n{line.format(SECRET)}\n"))
    assert SECRET not in str(raised.value) + log()


def test_secrets_that_others_can_read_are_refused(listed, hook):
    with pytest.raises(UsageError, match="chmod o="):
        read_checked(listed(hook.url(), 0o644))
    result = CliRunner().invoke(main, ["notify", hook.url()])
    assert result.exit_code == 2 and SECRET not in result.output


def test_a_test_goes_to_each_receiver_and_only_when_asked(listed, hook, mailbox):
    by_mail = f"mailto://127.0.0.1:{mailbox.port}?from=store@example.org&to=a@example.org"
    path = listed(f"{hook.url()}\n{by_mail}\n")
    assert CliRunner().invoke(main, ["notify", str(path)]).exit_code == 0
    assert not hook and not mailbox
    hook.status = 404
    result = CliRunner().invoke(main, ["notify", "--test", str(path)])
    assert result.exit_code == 1 and result.output.splitlines() == [
        f"FAILED   line 1 of {path}: it answered with status 404",
        f"ok       line 2 of {path}: a test was sent",
    ]
    assert mailbox.subjects[0].startswith("Test from arc-perflog")


@pytest.mark.parametrize("through", ["host", "apprise"])
def test_hosts_text_stays_text_in_a_mail(mailbox, through):
    url = f"mailto://127.0.0.1:{mailbox.port}?from=store@example.org&to=a@example.org"
    (Mail("a@example.org", "ce") if through == "host" else Service(url, "")).send(MESSAGE)
    (got,) = mailbox
    assert got.recipients == ["a@example.org"] and "Bcc" not in got
    assert got["Subject"] == SPELT.replace("=?", "= ?")
    assert got.get_content_type() == "text/plain" and SPELT in got.get_content()


def test_hosts_text_stays_text_in_a_webhook_and_in_mattermost(hook):
    for scheme in ("json", "mmost"):
        Service(hook.url(scheme), "").send(MESSAGE)
    assert hook[0]["message"].startswith(SPELT)
    theirs, _, ours = hook[1]["text"].partition("See more: ")
    assert ours == "https://store.example.org/incident?id=k7"
    assert not re.search(r"@\w|://|[*`<\[]", re.sub(r"\\.", "", theirs))
    assert SPELT in re.sub(r"\\(.)", r"\1", theirs).replace("\u200b", "")


def test_hosts_text_stays_text_in_slack(hook, monkeypatch):
    slack = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"
    from apprise.plugins.slack import NotifySlack

    sent = []
    monkeypatch.setattr(NotifySlack, "_send", lambda _, url, payload, **__: sent.append(payload))
    with pytest.raises(PerflogError):
        Service(slack, "").send(MESSAGE)
    (attachment,) = sent[0]["attachments"]
    assert sent[0]["mrkdwn"] is False and "mrkdwn_in" not in attachment
    assert not re.search(r"@\w|<|http://", attachment["title"] + attachment["text"])


def write_sendmail(tmp_path, script):
    (tmp_path / "sendmail").write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
    (tmp_path / "sendmail").chmod(0o755)


def test_sendmail_is_used_where_there_is_one(mailbox, tmp_path):
    write_sendmail(tmp_path, 'echo "$@" > words; cat > mail')
    Mail("root", "ce").send(MESSAGE)
    assert (tmp_path / "words").read_text() == "-oi -odi -- root\n" and not mailbox
    assert "\nTo: root\n" in (tmp_path / "mail").read_text()


def test_a_sendmail_that_fails_or_hangs_is_an_error(mailbox, tmp_path, monkeypatch):
    write_sendmail(tmp_path, "echo no queue >&2; exit 75")
    with pytest.raises(PerflogError, match="status 75: no queue"):
        Mail("root", "ce").send(MESSAGE)
    write_sendmail(tmp_path, "sleep 1000")
    monkeypatch.setattr(mail, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(PerflogError, match="hangs"):
        Mail("root", "ce").send(MESSAGE)


def test_a_check_finds_that_the_mail_server_will_not_relay(mailbox):
    mailbox.refusal = "554 Relay access denied"
    with pytest.raises(PerflogError, match="Relay access denied"):
        Mail("a@example.org", "ce").check()


def test_a_running_store_tells_and_shows_a_failing_receiver(
    tmp_path, authority, listed, hook, monkeypatch, log
):
    monkeypatch.setattr(notifier, "_ROUND_SECONDS", 0.1)
    monkeypatch.setattr(notifier, "_MIN_RETRY_SECONDS", 0.1)
    host, hook.status = "ce.example.org", 500
    credential = authority.host(host)
    with StoreThread(tmp_path / "store", authority, notify=listed("# No one yet\n")) as store:

        def scrape(who=store.reader):
            with store.session(who) as session:
                return session.get(f"{store.url}/metrics/store").text

        listed(hook.url())
        assert store.put(credential, "sysinfo.perflog", heartbeat(host, 9000, 10, 5)).ok
        wait_for(lambda: re.search(r'failing_seconds{receiver="line 1.*} [1-9]', scrape()), "it")
        assert "perflog_receiver" not in scrape(credential) and SECRET not in scrape()
        hook.status = 200
        wait_for(lambda: hook, "the message")
    assert len(hook) == 1 and f"https://localhost:{store.port}/incident?id=" in hook[0]["message"]
    assert SECRET not in log()
