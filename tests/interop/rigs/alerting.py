"""Prometheus with the shipped rules, Alertmanager, and a receiver of its notifications."""

import json
import re
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import requests

from tests.support.commands import ROOT, wait_for

RULES = ROOT / "etc/prometheus/perflog-alerts.yml"


@contextmanager
def alerting(directory, store, credential):
    """Scrape `store` as `credential`. Yield `query(expression)`, and the `alerts` sent so far."""
    alerts = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            alerts.extend(json.loads(body)["alerts"])
            self.send_response(200)
            self.end_headers()

    with ExitStack() as stack:
        receiver = stack.enter_context(HTTPServer(("127.0.0.1", 0), Receiver))
        threading.Thread(target=receiver.serve_forever).start()
        stack.callback(receiver.shutdown)
        webhook = {"url": f"http://127.0.0.1:{receiver.server_port}"}
        routing = {
            "route": {"receiver": "test", "group_by": ["..."], "group_wait": "0s"},
            "receivers": [{"name": "test", "webhook_configs": [webhook]}],
        }
        options = "--storage.path=alerts", "--cluster.listen-address="
        manager = _start(stack, directory, "prometheus-alertmanager", routing, *options)
        job = {
            "job_name": "perflog",
            "scheme": "https",
            "metrics_path": "/metrics/store",
            "tls_config": {
                "ca_file": str(store.authority.credential.cert),
                "cert_file": str(credential.cert),
                "key_file": str(credential.key),
            },
            "static_configs": [{"targets": [f"127.0.0.1:{store.port}"]}],
        }
        settings = {
            "global": {"scrape_interval": "4s", "evaluation_interval": "2s"},
            "rule_files": [str(RULES)],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager]}]}]},
            "scrape_configs": [job],
        }
        address = _start(stack, directory, "prometheus", settings, "--storage.tsdb.path=tsdb")
        session = stack.enter_context(requests.Session())
        session.trust_env = False

        def query(expression):
            reply = session.get(f"http://{address}/api/v1/query", params={"query": expression})
            found = reply.json()["data"]["result"] if reply.status_code != 503 else []
            return [float(series["value"][1]) for series in found]

        yield SimpleNamespace(query=query, alerts=alerts)


def _start(stack, directory, program, settings, *options):
    """Run `program` until `stack` closes, and return its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (directory / f"{program}.yml").write_text(json.dumps(settings))
    log = directory / f"{program}.log"
    command = [program, f"--config.file={program}.yml", f"--web.listen-address={address}", *options]
    with log.open("wb") as output:
        process = stack.enter_context(subprocess.Popen(command, cwd=directory, stderr=output))
    stack.callback(process.kill)
    wait_for(lambda: re.search("Listening on", log.read_text()), program)
    return address
