"""Running another program for a probe, within the probe's deadline."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from systemdata.probe import Context, DeadlineError, ProbeError

# Half a million jobs fit, in the widest of the batch systems' listings.
_MAX_OUTPUT = 64 * 2**20
_MAX_MESSAGE = 1000

#: How long an ending process waits for a program to start. One on a dead mount never does.
_START_SECONDS = 5

#: The process groups of the programs, and the threads that do not know theirs yet.
_running: set[int] = set()
_starting: set[int] = set()


def kill_programs() -> None:
    """Kill every program that a probe is waiting for. Call it before this process ends."""
    deadline = time.monotonic() + _START_SECONDS
    while _starting and time.monotonic() < deadline:
        time.sleep(0.01)
    for group in list(_running):
        _kill(group)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


class Said(NamedTuple):
    """What a program printed, and how it ended."""

    name: str
    status: int
    output: str
    errors: str

    def failure(self) -> ProbeError:
        # Below its first line, the output may be a listing that names users and their jobs.
        message = self.errors or self.output.lstrip().partition("\n")[0]
        text = " ".join(message[:_MAX_MESSAGE].split()) or "no message"
        return ProbeError(f"{self.name} ended with status {self.status}: {text}")


def output_of(context: Context, command: Sequence[str]) -> str:
    """What `command` prints, if it succeeds."""
    said = said_by(context, command)
    if said.status != 0:
        raise said.failure()
    return said.output


def said_by(
    context: Context, command: Sequence[str], environ: Mapping[str, str] = os.environ
) -> Said:
    name, seconds = os.path.basename(command[0]), context.time_left()
    with _start(command, environ) as process:
        try:
            output, errors = _read_both(context, name, process)
            process.wait(context.time_left())
        except (DeadlineError, subprocess.TimeoutExpired):
            raise DeadlineError(f"{name} gave no answer in {seconds:.0f} s") from None
        finally:
            if process.returncode is None:
                _kill(process.pid)
            _running.discard(process.pid)
    return Said(name, process.returncode, output, errors)


def _start(command: Sequence[str], environ: Mapping[str, str]) -> subprocess.Popen[bytes]:
    _starting.add(threading.get_ident())
    try:
        process = subprocess.Popen(
            command,
            env={**environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # A site's wrapper script must be killed with its children.
        )
        _running.add(process.pid)
        return process
    finally:
        _starting.discard(threading.get_ident())


def _read_both(context: Context, name: str, process: subprocess.Popen[bytes]) -> list[str]:
    """Its standard output and standard error. Unlike `communicate`, this limits their size."""
    received = [bytearray(), bytearray()]
    with selectors.DefaultSelector() as selector:
        for pipe, content in zip(filter(None, (process.stdout, process.stderr)), received):
            selector.register(pipe, selectors.EVENT_READ, content)
        while selector.get_map():
            for key, _ in selector.select(context.time_left()):
                key.data.extend(chunk := os.read(key.fd, 2**16))
                if not chunk:
                    selector.unregister(key.fd)
                if len(key.data) > _MAX_OUTPUT:
                    raise ProbeError(f"{name} printed more than {_MAX_OUTPUT // 2**20} MiB")
    return [content.decode(errors="replace") for content in received]
