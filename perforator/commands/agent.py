"""`perforator agent`"""

from __future__ import annotations

import logging
import os
import sys
from pathlib import Path

import click

from perflog.internal.cli.program import config_option, printable
from perflog.internal.config.load import read_config
from perflog.internal.errors import UsageError
from perflog.internal.times import parse_duration


def _period(context: click.Context, option: click.Option, text: str) -> float:
    try:
        seconds = parse_duration(text).total_seconds()
    except UsageError as error:
        raise UsageError(f"{option.opts[0]}: {error}") from None
    if seconds < 1:
        raise UsageError(f"{option.opts[0]}: must be at least 1s")
    return seconds


@click.command("agent")
@config_option
@click.option(
    "--sample-every",
    metavar="DURATION",
    default="5m",
    show_default=True,
    callback=_period,
    help="How often to record a whole sample, as systemdata does.",
)
@click.option(
    "--publish-every",
    metavar="DURATION",
    default="15m",
    show_default=True,
    callback=_period,
    help="How often to publish everything, as perforator does.",
)
def command(config_path: Path | None, sample_every: float, publish_every: float) -> None:
    """Stay running: sample and publish on a schedule, and serve the store's fetches and watches.

    It replaces the cron jobs or the timers, and only ever connects outwards. It follows changes
    to arc.conf, and stays alive when switched off. SIGTERM stops it within a second.

    \b
    Example:
      perforator agent --config /etc/arc.conf
    """
    from perforator.agent.service import Agent, run
    from perforator.agent.source import file_to_follow

    config = read_config(config_path, local=False)
    # A file that cannot be read is a mistake on the command line. A bad option must not end the
    # agent: A-REX would restart it for ever, and delay its batch system scanner each time.
    if config.problems and not config.arc.blocks:
        raise UsageError(config.problems[0])
    _log_to_stderr()
    run(file_to_follow(config_path), Agent(sample_every, publish_every))
    # Python's own shutdown takes time, and can crash threads that are still stuck in a call.
    os._exit(0)


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))  # It may quote what a server said.


def _log_to_stderr() -> None:
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(f"{stamp}perforator agent: %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    logger = logging.getLogger("perforator")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
