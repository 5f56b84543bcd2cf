"""`perflog stat`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from perflog.commands._arguments import NEGATIVE_NUMBERS, check_name, say_written
from perflog.internal.cli.program import config_option, configuration, say, warn
from perflog.internal.errors import UsageError
from perflog.internal.files.append import new_record, write_records
from perflog.internal.records.line import check_system
from perflog.internal.records.units import parse_quantity
from perflog.stats import _wire
from perflog.stats._server import VARIABLE, Server

#: The record's `type`, and the statsd message.
_KINDS = {
    "count": ("count", _wire.counter),
    "gauge": ("gauge", _wire.gauge),
    "inc": ("delta", _wire.gauge_change),
    "dec": ("delta", _wire.gauge_change),
    "timing": ("timing", _wire.timing),
}


@click.command("stat", context_settings=NEGATIVE_NUMBERS)
@click.argument("kind", metavar="|".join(_KINDS), type=click.Choice(list(_KINDS)))
@click.argument("system")
@click.argument("name")
@click.argument("value", required=False)
@config_option
def command(kind: str, system: str, name: str, value: str | None, config_path: Path | None) -> None:
    """Send one counter, gauge or timing.

    It goes to statsd when $PERFLOG_STATSD is HOST:PORT, and to SYSTEM.perflog when reporting is on.
    For count, inc and dec, VALUE is 1 by default; inc and dec send a signed change. A timing is in
    seconds, or has a unit.

    \b
    Example:
      perflog stat inc jobmanager job.state.run
      perflog stat timing jobmanager match 4ms
    """
    check_system(check_name(system, "SYSTEM"))
    name = _wire.clean_name(check_name(name, "NAME"))
    number, unit = _quantity(kind, value)
    config = configuration(config_path)
    record_type, message = _KINDS[kind]
    address = os.environ.get(VARIABLE)
    if address:
        prefix = _wire.default_prefix(config.hostname, system)
        _send(address, message(_wire.wire_name(prefix, name), number))
    write_records(config, [new_record(config, system, name, number, unit, {"type": record_type})])
    if config.enabled or not address:
        say_written(config, system)


def _quantity(kind: str, value: str | None) -> tuple[float, str]:
    if value is None and kind in ("gauge", "timing"):
        raise UsageError(f"a {kind} needs a VALUE")
    number, unit = parse_quantity("1" if value is None else value)
    if kind != "timing":
        return -number if kind == "dec" else number, unit or "count"
    if unit not in (None, "s") or not 0 <= number < 1e300:
        raise UsageError(f"{value!r} is not a duration, such as 0.25 or 250ms")
    return number, "s"


def _send(address: str, message: str) -> None:
    problems: list[str] = []
    try:
        server = Server(address, problems.append)
        server.send([message])
        server.finish()
    except UsageError as error:
        problems.append(str(error))
    if problems:
        warn(problems[0])
    else:
        say(f"Sent to statsd at {address}")
