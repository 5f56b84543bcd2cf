"""An HTTPS server on loopback that misbehaves as told, and otherwise passes on to a real store."""

import contextlib
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        front = self.server.front
        self.arrived = time.monotonic()
        self.size = int(self.headers.get("Content-Length", 0))
        self.close_connection = True
        if front.behind and self.command == "PUT" and not self.size:
            front.questions.append(self)
            self.pass_on()
            return
        front.requests.append(self)
        (front.script.pop(0) if front.script else front.otherwise)(self)

    do_GET = do_PUT

    @property
    def body(self):
        if not hasattr(self, "_body"):
            self._body = self.rfile.read(self.size)
        return self._body

    def reply(self, status, content=b"", headers=None):
        assert len(self.body) == self.size
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response_only(status)
        headers = {"Content-Length": len(content), "Connection": "close", **(headers or {})}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def ask_store(self):
        store, credential = self.server.front.behind
        headers = {name: value for name, value in self.headers.items() if "Perflog" in name}
        return store.request(self.command, self.path, credential, data=self.body, headers=headers)

    def pass_on(self):
        response = self.ask_store()
        self.reply(response.status_code, response.content)

    def stay_silent(self):
        self.server.front.closing.wait()

    def drip(self, start):
        """Send `start`, and then a byte at a time for ever."""
        self.wfile.write(start)
        while not self.server.front.closing.wait(0.05):
            self.wfile.write(b"x")

    def log_message(self, *_):
        pass


def answer(status, content=b"", **headers):
    """A step of a script. `Retry_After=1` stands for the header `Retry-After: 1`."""
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda exchange: exchange.reply(status, content, named)


class Front:
    """Each request takes the next step of `script`, or else `otherwise`.

    `behind` is the store to pass on to, and the credential to show it.
    """

    def __init__(self, credential, behind=None):
        self.behind = behind
        self.script = []
        self.otherwise = Exchange.pass_on
        self.requests = []
        #: Empty segments, which ask where a file ends. They are always passed on.
        self.questions = []
        self.closing = threading.Event()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(credential.cert, credential.key)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Exchange)
        self._server.front = self
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self._server.handle_error = lambda *_: None  # Clients hang up on it, as they should.
        self.url = f"https://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        with contextlib.suppress(OSError):
            self._server.server_close()
