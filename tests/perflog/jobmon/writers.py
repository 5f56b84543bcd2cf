"""The three writers behind one interface: a list of calls, each `(verb, key, value)`."""

import os
import struct
import subprocess
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from perflog import jobmon
from perflog.commands.job import command
from tests.support.commands import run

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]


def build_driver(directory, *compiler):
    """Compile driver.c with the source that `perflog job c-source` gives."""
    run("perflog", "job", "c-source", directory)
    sources = [Path(__file__).with_name("driver.c"), directory / "jobmon.c"]
    driver = directory / "driver"
    command = [*compiler, *WARNINGS, "-pthread", "-I", directory, *sources, "-o", driver]
    subprocess.run(command, check=True)
    return driver


def job_environment(directory, jobid="7", **more):
    return {"PERFLOG_JOBMON_DIR": str(directory), "PERFLOG_JOBID": jobid, **more}


def driver_input(calls):
    def as_hex(value):
        if isinstance(value, (int, float)):
            value = struct.pack("d" if isinstance(value, float) else "q", value)
        return (value.encode() if isinstance(value, str) else value).hex()

    def c_verb(verb, value):
        kind = type(value).__name__.replace("bytes", "str")
        return {"config": kind, "progress": f"progress-{kind}"}.get(verb, verb)

    lines = (f"{c_verb(verb, v)} {as_hex(key)} {as_hex(v)}\n" for verb, key, v in calls)
    return "".join(lines)


def in_c(driver, calls, environment):
    """What the driver prints for open, for each call, and for close."""
    result = subprocess.run(
        [driver], input=driver_input(calls), env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


def in_python(calls, environment):
    with mock.patch.dict(os.environ, environment, clear=True), jobmon.open() as job:
        for verb, key, value in calls:
            arguments = {"config": ("s", key, value), "env": (), "commit": ()}.get(
                verb, (key, value)
            )
            getattr(job, "capture_env" if verb == "env" else verb)(*arguments)


def in_shell(calls, environment):
    with mock.patch.dict(os.environ, environment, clear=True):
        for verb, key, value in calls:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            typed = ["--type", "string"] if isinstance(value, str) else []
            words = {"config": [*typed, "--", "s", key, text], "env": []}
            if verb != "commit":
                CliRunner().invoke(command, [verb, *words.get(verb, ["--", key, text])])


def files_in(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*")}
