"""The shell functions, with one configuration written into them."""

from __future__ import annotations

import os
import resource
import sys
from contextlib import suppress
from pathlib import Path
from shlex import join, quote

from perflog.internal.config.load import Config
from perflog.internal.files.directory import SUFFIX, prepare_directory, read_version
from perflog.internal.records.line import escape_field
from perflog.internal.records.metrics import CATALOGUE, JOB_STATES, STATE_CHANGE

_HAS_CLOCK = '[ -n "${BASH_VERSION-}" ] && [ -n "${EPOCHREALTIME-}" ]'


def shell_functions(config: Config, subsystem: str | None) -> str:
    """Text for `eval`. Raises `OSError` if reporting is on and the directory is unusable."""
    way, refused = "off", []
    if config.enabled:
        prepare_directory(config)
        way, refused = _way(config.directory), _hard_linked(config.directory)
    settings = {
        "way": way,
        "dir": str(config.directory),
        "conf": os.path.abspath(config.path or "/etc/arc.conf"),
        "refused": f" {' '.join(refused)} ",
        "origin": ", ".join(map(escape_field, (config.hostname, read_version(config.directory)))),
        "inner": f"{escape_field(subsystem)}, -",
    }
    parts = [
        "# shellcheck shell=dash",
        *(f"_perflog_{name}={quote(text)}" for name, text in settings.items()),
        _run_function(config, subsystem),
        _unit_function(),
        _source("posix.sh"),
        # In a string, as other shells could not even parse it.
        f"if {_HAS_CLOCK}; then eval {quote(_source('bash.sh'))}; fi",
        "_perflog_is_on || :",
    ]
    return "".join(f"{part}\n" for part in parts)


def _way(directory: Path) -> str:
    # `>>` follows links, so the owner of a directory could race root for any file. And a write
    # past a limit on file size would kill the shell.
    foreign = os.geteuid() == 0 and directory.stat().st_uid != 0
    limited = resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY
    return "command" if foreign or limited else "direct"


def _hard_linked(directory: Path) -> list[str]:
    """Systems whose file has a second name, for which a shell has no test."""
    systems = []
    for path in directory.glob(f"*{SUFFIX}"):
        with suppress(FileNotFoundError):  # Rotated just now.
            if path.lstat().st_nlink > 1:
                systems.append(path.stem)
    return systems


def _run_function(config: Config, subsystem: str | None) -> str:
    """`_perflog_run SUBCOMMAND ARG...`: this Python and these settings, from any directory."""
    variables = {
        "PERFLOG_DIR": str(config.directory) if config.local else "",
        "ARC_CONFIG": os.path.abspath(config.path) if config.path else "",
    }
    environment = " ".join(f"{name}={quote(text)}" for name, text in variables.items())
    # Not `-m`, which would import from the working directory: a job's, for a submit script.
    home = str(Path(__file__).parents[3])
    start = f"import sys; sys.path[0] = {home!r}; from perflog.__main__ import main; main()"
    option = quote(f"--subsystem={subsystem or ''}")
    return (
        '_perflog_run() {\n    local _perflog_word="$1"\n    shift\n'
        f'    {environment} {join([sys.executable, "-c", start])} "$_perflog_word" {option} "$@"'
        " </dev/null\n}"
    )


def _unit_function() -> str:
    """`_perflog_usual_unit METRIC` sets `_perflog_unit`, as `perflog log` would."""
    patterns: dict[str, dict[str, None]] = {}
    for metric in CATALOGUE:
        changes = [f"{old}-{new}" for old in JOB_STATES for new in JOB_STATES]
        names = changes if metric.name == STATE_CHANGE else [metric.name]
        if metric.unit != "count":
            patterns.setdefault(metric.unit, {}).update(dict.fromkeys(names))
    arms = "".join(
        f"        {'|'.join(names)}) _perflog_unit={unit} ;;\n" for unit, names in patterns.items()
    )
    arms += "        *) _perflog_unit=count ;;\n"
    return f"_perflog_usual_unit() {{\n    case $1 in\n{arms}    esac\n}}"


def _source(name: str) -> str:
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return "\n".join(line for line in lines if line and not line.lstrip().startswith("#"))
