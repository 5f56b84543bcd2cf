"""Running our commands as users do: each in a process of its own."""

import inspect
import os
import subprocess
import sys
import time
from pathlib import Path

from click.testing import CliRunner

from tests.support import forking

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests" / "samples"
PEERS = Path(os.environ.get("PEERS_DIR", ROOT / ".peers")).absolute()

# The compute element's packages are tested on a Python too old for the store, against a real one.
STORE_PYTHON = os.environ.get("STORE_PYTHON") or (
    sys.executable if sys.version_info >= (3, 11) else str(ROOT / ".venv/bin/python")
)


def argv(program, *args):
    """The command line of `perflog`, `systemdata`, `perforator` or `perfstore`."""
    python = STORE_PYTHON if program == "perfstore" else sys.executable
    return [python, "-m", program, *map(str, args)]


#: Whether commands may be forks. conftest.py says so for each test, and a benchmark never does.
may_fork = False


def start(command, **options):
    """`Popen` for a command line from `argv`, as a fork wherever that makes no difference."""
    # `perflog time` reads its environment from /proc.
    is_ours = command[1] == "-m" and command[2:4] != ["perflog", "time"]
    is_forked = may_fork and is_ours and forking.can_fork(options)
    return (forking.Forked if is_forked else subprocess.Popen)(command, **options)


def run(program, *args, status=0, env=None, input=None, timeout=None, **options):
    """Run one of our commands, with `env` added. `status=None` accepts any exit status."""
    options.setdefault("text", True)
    options.setdefault("stdin", subprocess.DEVNULL if input is None else subprocess.PIPE)
    added = {name: str(value) for name, value in (env or {}).items()}
    options.update(stdout=subprocess.PIPE, stderr=subprocess.PIPE, env={**os.environ, **added})
    with start(argv(program, *args), **options) as process:
        try:
            printed = process.communicate(input, timeout)
        finally:
            process.kill()
    result = subprocess.CompletedProcess(process.args, process.returncode, *printed)
    assert status in (None, result.returncode), f"exit {result.returncode}: {result.stderr}"
    return result


def runner():
    """Runs a command in this process, with its two streams apart, as click does from 8.2 on."""
    is_old = "mix_stderr" in inspect.signature(CliRunner).parameters
    return CliRunner(mix_stderr=False) if is_old else CliRunner()


def wait_for(condition, what="the condition", seconds=60):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def write_arcconf(path, extra="", **options):
    """Write an arc.conf: `extra`, then our block, switched on. `None` leaves an option out."""
    options = {"enable_perflog_reporting": "yes", **options}
    lines = [f"{name} = {value}\n" for name, value in options.items() if value is not None]
    staged = path.with_suffix(".new")  # A running program may be reading the file.
    staged.write_text(f"{extra}\n[custom:perflog]\n{''.join(lines)}")
    return staged.replace(path)
