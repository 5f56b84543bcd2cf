"""`perflog log`."""

from __future__ import annotations

from pathlib import Path

import click

from perflog.commands._arguments import (
    NEGATIVE_NUMBERS,
    check_name,
    parse_params,
    say_written,
    subsystem_option,
)
from perflog.internal.cli.program import config_option, configuration
from perflog.internal.files.append import new_record, write_records
from perflog.internal.records.line import check_system
from perflog.internal.records.metrics import find_metric
from perflog.internal.records.units import parse_quantity


@click.command("log", context_settings=NEGATIVE_NUMBERS)
@click.argument("system")
@click.argument("metric")
@click.argument("value")
@click.argument("words", metavar="[KEY=VALUE]...", nargs=-1)
@subsystem_option
@config_option
def command(
    system: str,
    metric: str,
    value: str,
    words: tuple[str, ...],
    subsystem: str | None,
    config_path: Path | None,
) -> None:
    """Append one record to SYSTEM.perflog.

    VALUE may carry a unit, such as 250ms or 4MB. Without one it has the unit that the catalogue
    gives METRIC, or else is a count.

    \b
    Example:
      perflog log backends lrmscalltiming 250ms lrms=slurm command='squeue -a'
    """
    check_system(check_name(system, "SYSTEM"))
    row = find_metric(check_name(metric, "METRIC"))
    number, unit = parse_quantity(value)
    unit = unit or (row.unit if row else "count")
    params = parse_params(words)
    config = configuration(config_path)
    record = new_record(config, system, metric, number, unit, params, subsystem=subsystem)
    write_records(config, [record])
    say_written(config, system)
