"""Serves `/N.dat`, N megabytes of zeros, and takes any upload.

ARC puts the whole URL in its request line. While `FAULTS/HOST` holds `STATUS SECONDS`, requests for
that host wait so long, and then get that status unless it is 200.
"""

import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FAULTS = "/run/storage-faults"


class Files(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        found = re.search(r"/(\d)\.dat$", self.path)
        status = 405 if self.command == "PROPFIND" else 200 if found else 404
        status = 201 if self.command == "PUT" else status
        if (fault := Path(FAULTS, self.headers["Host"].partition(":")[0])).exists():
            given, seconds = map(int, fault.read_text().split())
            time.sleep(seconds)
            status = status if given == 200 else given
        body = bytes(int(found[1]) * 10**6 if status == 200 else 0)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_PUT = do_PROPFIND = do_GET


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 18080), Files).serve_forever()
