"""`perflog time`."""

from __future__ import annotations

import os
from pathlib import Path
from shutil import which
from time import perf_counter

import click

from perflog.commands._arguments import check_name, parse_params, say_written, subsystem_option
from perflog.commands._child import exit_as, run_child, shell_status
from perflog.internal.cli.program import config_option, configuration, warn
from perflog.internal.errors import PerflogError, UsageError, describe
from perflog.internal.files.append import new_record, write_records
from perflog.internal.records.line import check_system


class _WithCommand(click.Command):
    """Keeps what follows `--` apart, which click would run together with the parameters."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        ours, argv = args[:at], args[at + 1 :]
        if not any(argv[:1]) and not {"--help", "--version"} & set(ours):
            raise UsageError("no COMMAND to time: put it last, after --")
        rest = super().parse_args(ctx, ours)
        ctx.params["argv"] = argv
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND [ARG]..."]


@click.command("time", cls=_WithCommand)
@click.argument("system")
@click.argument("metric")
@click.argument("words", metavar="[KEY=VALUE]...", nargs=-1)
@subsystem_option
@config_option
def command(
    system: str,
    metric: str,
    words: tuple[str, ...],
    subsystem: str | None,
    config_path: Path | None,
    argv: list[str],
) -> None:
    """Run COMMAND, and append its duration to SYSTEM.perflog.

    The streams, signals and exit status are passed on, also when reporting is off, the
    configuration is bad or the record cannot be written. A COMMAND that fails adds the parameter
    exitstatus.

    \b
    Example:
      perflog time backends lrmscalltiming lrms=slurm command=squeue -- squeue -a
    """
    check_system(system)
    check_name(metric, "METRIC")
    params = parse_params(words)
    config = None
    try:
        config = configuration(config_path)
    except (PerflogError, OSError) as error:  # COMMAND is somebody's real work, and must still run.
        warn(f"nothing is logged: {describe(error)}")
    started = perf_counter()
    try:
        status = run_child(argv)
    except OSError as error:
        # One closed directory in $PATH turns "not found" into "Permission denied", so look.
        found = os.path.exists(argv[0]) if "/" in argv[0] else which(argv[0], os.F_OK)
        warn(f"cannot run {argv[0]}: {error.strerror if found else 'not found'}")
        status = 126 if found else 127
    seconds = perf_counter() - started
    if status:
        params["exitstatus"] = str(shell_status(status))
    try:
        if config:
            record = new_record(config, system, metric, seconds, "s", params, subsystem=subsystem)
            write_records(config, [record])
            say_written(config, system)
    except PerflogError as error:
        warn(str(error))
    finally:
        exit_as(status)
