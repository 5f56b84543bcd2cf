"""A mail server and a webhook on loopback, which keep what they are sent."""

import asyncio
import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.smtp import SMTP

SECRET = "s3cr3tt0k3n"


class Mailbox(list):
    """The mails, each with its `recipients`. While `refusal` is set, that is the answer."""

    port = refusal = None

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.refusal or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.refusal:
            return self.refusal
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients = envelope.rcpt_tos
        self.append(mail)
        return "250 OK"

    @property
    def subjects(self):
        return [str(mail["Subject"]) for mail in self]


@contextmanager
def mail_server(port=0):
    mailbox, loop = Mailbox(), asyncio.new_event_loop()
    server = loop.run_until_complete(
        loop.create_server(lambda: SMTP(mailbox, hostname="mx", loop=loop), "127.0.0.1", port)
    )
    mailbox.port = server.sockets[0].getsockname()[1]
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield mailbox
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
        for task in asyncio.all_tasks(loop):
            task.cancel()
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()


class Hook(list):
    """The JSON bodies that it took. It answers with `status`, and only while `is_open` is set."""

    def __init__(self):
        self.status, self.is_open, self.port = 200, threading.Event(), None
        self.is_open.set()

    def url(self, scheme="json", token=SECRET):
        return f"{scheme}://127.0.0.1:{self.port}/{token}"

    @property
    def titles(self):
        return [body["title"] for body in self]


@contextmanager
def webhook():
    hook = Hook()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            length = int(self.headers["Content-Length"])
            body = self.rfile.read(length)
            hook.is_open.wait()
            if (status := hook.status) == 200 and len(body) == length:
                hook.append(json.loads(body))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(self.path.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hook.port = server.server_port
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield hook
        finally:
            hook.is_open.set()
            server.shutdown()
