"""`perforator disable`"""

from __future__ import annotations

from pathlib import Path

import click

from perflog.internal.cli.program import config_option
from perflog.internal.config.load import read_config
from perforator.commands._changes import carry_out, dry_run_option, tell


@click.command("disable")
@config_option
@dry_run_option
def command(config_path: Path | None, dry_run: bool) -> None:
    """Switch reporting off, and remove A-REX's hook and the schedule. The data stays.

    It undoes `perforator enable`, and also a set-up that was made by hand. It never restarts
    A-REX, and removes the hooks' copy in /var/spool/arc-perflog only once no A-REX uses it.

    \b
    Example:
      perforator disable
    """
    from perforator.enabling.host import plan_disabling
    from perforator.enabling.mirror import MIRRORS

    config = read_config(config_path, local=False)
    plan = plan_disabling(config)
    carry_out(plan, dry_run=dry_run)
    if dry_run:
        return
    tell(f"Reporting is off, and nothing leaves this host. The data stays in {config.directory}.")
    if (mirrors := Path("/", MIRRORS)).exists():
        tell(
            f"The running A-REX goes on writing its timings, and needs {mirrors}. When it suits "
            "you, restart A-REX and run `perforator disable` again, which then removes that."
        )
    elif plan.changes and config.controldir:
        tell("If A-REX is running, it goes on writing its timings until it is next restarted.")
