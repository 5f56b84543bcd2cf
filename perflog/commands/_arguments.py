"""What the commands that write a record share."""

from __future__ import annotations

from collections.abc import Iterable

import click

from perflog.internal.cli.program import say
from perflog.internal.config.load import Config
from perflog.internal.errors import UsageError

#: For a command that takes a number, so that `-3` is not read as an option.
NEGATIVE_NUMBERS = {"ignore_unknown_options": True}

subsystem_option = click.option(
    "--subsystem", metavar="NAME", help="The part of the system that is logging, such as a script."
)


def check_name(name: str, what: str) -> str:
    """Return `name`, unless it is empty or is a misspelt option."""
    if name.startswith("--"):
        raise UsageError(f"there is no option {name}; see --help")
    if not name:
        raise UsageError(f"{what} is empty")
    return name


def parse_params(words: Iterable[str]) -> dict[str, str]:
    """Read `KEY=VALUE` arguments. Of a key that is given twice, the last value counts."""
    params = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise UsageError(f"{word[:60]!r} is not KEY=VALUE; quote a value that has spaces")
        params[key] = value
    return params


def say_written(config: Config, system: str) -> None:
    """Tell a person where the record went."""
    if config.enabled:
        say(f"Logged to {config.directory / system}.perflog")
    else:
        say("Reporting is switched off, so nothing was logged. See `perflog status`.")
