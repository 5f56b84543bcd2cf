"""The real rsyslog, forwarding a file over plain TCP to a listener that only counts."""

from __future__ import annotations

import select
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil

# The line alone, with no syslog header and no TLS: rsyslog at its cheapest.
_CONFIGURATION = """
global(workDirectory="{work}")
module(load="imfile")
template(name="line" type="string" string="%rawmsg%\\n")
input(type="imfile" file="{file}" tag="perflog")
if $inputname == "imfile" then
  action(type="omfwd" target="127.0.0.1" port="{port}" protocol="tcp" template="line")
"""


class Forwarded(NamedTuple):
    lines: int
    wire_bytes: int
    cpu_seconds: float
    seconds: float


def forward(file: Path, lines: int, scratch: Path) -> Forwarded:
    """Have rsyslog forward `file`, until the listener has its `lines`."""
    work = scratch / "rsyslog"
    work.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        (work / "conf").write_text(_CONFIGURATION.format(work=work, file=file, port=port))
        program = shutil.which("rsyslogd") or "/usr/sbin/rsyslogd"
        start = time.perf_counter()
        process = subprocess.Popen([program, "-n", "-f", work / "conf", "-i", work / "pid"])
        try:
            arrived, size = _receive(listener, lines)
            seconds = time.perf_counter() - start
            cpu = psutil.Process(process.pid).cpu_times()
        finally:
            process.kill()
            process.wait()
    shutil.rmtree(work)
    return Forwarded(arrived, size, cpu.user + cpu.system, seconds)


def _receive(listener: socket.socket, lines: int) -> tuple[int, int]:
    """Count lines and bytes. Each worker that rsyslog starts opens a connection of its own."""
    arrived = size = 0
    sockets = [listener]
    with ExitStack() as stack:
        while arrived < lines and (ready := select.select(sockets, [], [], 120)[0]):
            for each in ready:
                if each is listener:
                    sockets.append(stack.enter_context(listener.accept()[0]))
                elif chunk := each.recv(2**20):
                    arrived += chunk.count(b"\n")
                    size += len(chunk)
                else:
                    sockets.remove(each)
    return arrived, size
