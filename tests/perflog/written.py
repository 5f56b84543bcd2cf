"""Reading back what a test's loggers wrote, and running a program that logs."""

import os
import subprocess
import sys
import textwrap

from perflog.internal.reading.parser import Parser, Rejected
from tests.support.commands import ROOT


def parse(content):
    """The records and the rejected lines of a whole file."""
    parser = Parser()
    items = [*parser.feed(content), *parser.finish()]
    rejected = [item for item in items if isinstance(item, Rejected)]
    return [item for item in items if not isinstance(item, Rejected)], rejected


def records(*paths):
    """The records of files, or of every file in directories, none of which has a bad line."""
    found = []
    for path in paths:
        for file in sorted(path.glob("*.perflog*")) if path.is_dir() else [path]:
            good, rejected = parse(file.read_bytes()) if file.exists() else ([], [])
            assert rejected == []
            found += good
    return found


def facts(found):
    return [(record.metric, record.params, record.value, record.unit) for record in found]


def lost(found):
    """How many records were lost, by reason."""
    counts = {}
    for record in found:
        if record.metric == "recordslost":
            reason = record.params["reason"]
            counts[reason] = counts.get(reason, 0) + record.value
    return counts


def python(source, *args):
    """The command line of a program that has the usual modules, and `perflog`, imported."""
    start = "import os, signal, sys, threading, time, perflog; from pathlib import Path\n"
    warnings = ["-W", "error", "-W", "ignore:This process:DeprecationWarning"]
    return [sys.executable, *warnings, "-c", start + textwrap.dedent(source), *map(str, args)]


def program(source, *args, status=0, env=None, **options):
    """Run `source`, which must print nothing to standard error, and return its output."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    result = subprocess.run(
        python(source, *args),
        capture_output=True,
        text=True,
        env=environment,
        timeout=200,
        **options,
    )
    assert (result.returncode, result.stderr) == (status, ""), result.stderr
    return result.stdout
