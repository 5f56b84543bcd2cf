"""Running another program for a probe, within the probe's deadline."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from systemdata.probe import Context, DeadlineError, ProbeError

_running: set[int] = set()


def kill_programs() -> None:
    """Kill every program that a probe is waiting for. Call it before this process ends."""
    for group in list(_running):
        _kill(group)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def output_of(
    context: Context,
    command: Sequence[str],
    environ: Mapping[str, str] = os.environ,
    *,
    nothing: str | None = None,
) -> str:
    """What `command` prints. `nothing` is its message for an empty list, whatever its status."""
    name, seconds = os.path.basename(command[0]), context.time_left()
    with subprocess.Popen(
        command,
        env={**environ, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # A site's wrapper script must be killed with its children.
    ) as process:
        _running.add(process.pid)
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            _kill(process.pid)
            raise DeadlineError(f"{name} gave no answer in {seconds:.0f} s") from None
        finally:
            _running.discard(process.pid)
    if nothing and (output or errors).strip() == nothing:
        return ""
    if process.returncode != 0:
        said = " ".join((errors or output).split()) or "no message"
        raise ProbeError(f"{name} ended with status {process.returncode}: {said}")
    return output
