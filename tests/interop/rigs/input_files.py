"""Serves `/N.dat`, N megabytes of zeros. ARC puts the whole URL in its request line."""

import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Files(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        found = re.search(r"/(\d)\.dat$", self.path)
        status = 405 if self.command == "PROPFIND" else 200 if found else 404
        body = bytes(int(found[1]) * 10**6 if status == 200 else 0)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_PROPFIND = do_GET


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 18080), Files).serve_forever()
