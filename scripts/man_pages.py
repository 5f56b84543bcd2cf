"""Write the section 1 man pages from the commands' own help: `make man`.

click-man would do this, but its pages fail `mandoc -Tlint` and lose the examples' layout.
"""

from __future__ import annotations

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

from perflog.internal.version import __version__

PROGRAMS = ("perflog", "perforator", "perfstore", "systemdata")
DIRECTORY = Path(__file__).parents[1] / "man/man1"
RELEASED = "2026-12-25"

_EXIT_STATUSES = {
    0: "Done, or switched off.",
    1: "Something needs a person.",
    2: "Bad usage or configuration.",
    75: "Try again later.",
}


def contexts(program: str) -> Iterator[click.Context]:
    """The program and then each of its subcommands, at any depth."""

    def walk(context: click.Context) -> Iterator[click.Context]:
        yield context
        if isinstance(context.command, click.Group):
            for name in context.command.list_commands(context):
                command = context.command.get_command(context, name)
                assert command is not None
                yield from walk(click.Context(command, context, name))

    main = importlib.import_module(f"{program}.__main__").main
    return walk(click.Context(main, info_name=program))


def page(program: str) -> str:
    top, *subcommands = contexts(program)
    summary = top.command.get_short_help_str(200).rstrip(".")
    lines = [f'.TH {program.upper()} 1 {RELEASED} "arc-perflog {__version__}"']
    lines += [".SH NAME", f"{program} \\- {_text(summary[0].lower() + summary[1:])}"]
    lines += [".SH SYNOPSIS", _usage(top), ".SH DESCRIPTION", *_body(top)[1:]]
    if subcommands:
        lines.append(".SH COMMANDS")
    for context in subcommands:
        lines += [f'.SS "{_text(context.command_path)}"', _usage(context), *_body(context)]
    lines += [".SH EXIT STATUS", "Unless said otherwise above:"]
    for status, meaning in _EXIT_STATUSES.items():
        lines += [".TP", f".B {status}", meaning]
    others = [f"{name} (1)" for name in PROGRAMS if name != program]
    related = ",\n.BR ".join([*others, "perflog (5)", "perflog.conf (5)"])
    return "\n".join([*lines, ".SH SEE ALSO", f".BR {related}", ""])


def _usage(context: click.Context) -> str:
    arguments = " ".join(context.command.collect_usage_pieces(context))
    return f"\\fB{_text(context.command_path)}\\fR\n{_text(arguments)}"


def _body(context: click.Context) -> list[str]:
    lines = []
    for paragraph in inspect.cleandoc(context.command.help or "").split("\n\n"):
        if paragraph.startswith("\b"):
            lines += [".PP", ".nf", *map(_text, paragraph.splitlines()[1:]), ".fi"]
        else:
            lines += [".PP", *_filled(paragraph)]
    for parameter in context.command.params:
        if record := parameter.get_help_record(context):
            lines += [".TP", f"\\fB{_text(record[0])}\\fR", *_filled(record[1])]
    return lines


def _filled(paragraph: str) -> list[str]:
    return [
        _text(line) for line in re.findall(r"\S.{0,60}(?=\s|$)|\S+", " ".join(paragraph.split()))
    ]


def _text(line: str) -> str:
    escaped = line.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")
    escaped = re.sub(r"[^\0-\x7f]", lambda match: f"\\[u{ord(match[0]):04X}]", escaped)
    return f"\\&{escaped}" if escaped.startswith(".") else escaped


if __name__ == "__main__":
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name in PROGRAMS:
        (DIRECTORY / f"{name}.1").write_text(page(name))
