"""Mail through the host's own mail system: its `sendmail`, or else SMTP on localhost.

Some mail systems, such as msmtp, have only the first, and a relay in a container only the second.
"""

from __future__ import annotations

import os
import signal
import smtplib
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from perflog.internal.errors import PerflogError, describe
from perfstore.notifying.message import Message

SENDMAIL = "/usr/sbin/sendmail"
SMTP_SERVER = ("localhost", 25)
TIMEOUT_SECONDS = 120.0


class Mail:
    def __init__(self, address: str, host: str) -> None:
        self.name = self.address = address
        self._host, self._sender = host, f"arc-perflog@{host}"

    def check(self) -> str:
        if os.path.exists(SENDMAIL):
            if not os.access(SENDMAIL, os.X_OK):
                raise PerflogError(f"this user may not run {SENDMAIL}")
            return f"mail goes through {SENDMAIL}"
        with self._smtp() as server:
            server.ehlo_or_helo_if_needed()
            for code, answer in (server.mail(self._sender), server.rcpt(self.address)):
                if code >= 400:
                    raise smtplib.SMTPResponseException(code, answer)
        return "the mail server on localhost takes mail for it"

    def send(self, message: Message) -> None:
        title, body = message.written()
        mail = EmailMessage()
        mail["From"], mail["To"] = f"arc-perflog <{self._sender}>", self.address
        mail["Subject"] = plain_header(title)
        mail["Date"], mail["Message-ID"] = formatdate(localtime=True), make_msgid(None, self._host)
        mail["Auto-Submitted"] = "auto-generated"
        mail.set_content(body, cte="quoted-printable")
        # Python can fold a subject before its first word, which then gains a space.
        mail.policy = mail.policy.clone(max_line_length=998)
        if os.path.exists(SENDMAIL):
            self._sendmail(bytes(mail))
        else:
            with self._smtp() as server:
                server.send_message(mail, self._sender, [self.address])

    def _sendmail(self, content: bytes) -> None:
        # Without -odi, exim delivers in the background, where systemd kills it when we end.
        command = [SENDMAIL, "-oi", "-odi", "--", self.address]
        try:
            # A child of sendmail could hold a pipe open, and the disk may be full.
            with open(os.memfd_create("sendmail"), "rb") as said:
                with subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=said, stderr=said, process_group=0
                ) as process:
                    try:
                        process.communicate(content, TIMEOUT_SECONDS)
                    except subprocess.TimeoutExpired:
                        os.killpg(process.pid, signal.SIGKILL)
                        raise PerflogError(f"{SENDMAIL} hangs; see the mail log") from None
                said.seek(0)
                words = " ".join(said.read(300).decode(errors="replace").split())
        except OSError as error:
            raise PerflogError(describe(error)) from error
        if process.returncode:
            raise PerflogError(f"{SENDMAIL} ended with status {process.returncode}: {words}")

    @contextmanager
    def _smtp(self) -> Iterator[smtplib.SMTP]:
        try:
            with closing(smtplib.SMTP(*SMTP_SERVER, self._host, TIMEOUT_SECONDS)) as server:
                yield server
        except smtplib.SMTPException as error:
            raise PerflogError(f"the mail server on localhost did not take it: {error}") from error
        except OSError as error:
            raise PerflogError(
                f"there is no {SENDMAIL}, and no mail server answers on localhost "
                f"({describe(error)}); install one, such as postfix"
            ) from error


def plain_header(text: str) -> str:
    """Break up what a mail reader would decode, as it would `=?utf-8?q?=0A?=` to a new line."""
    return text.replace("=?", "= ?")
