"""`perforator enable`"""

from __future__ import annotations

import os
from pathlib import Path

import click

from perflog.internal.cli.program import config_option
from perflog.internal.config.load import read_config
from perflog.internal.errors import UsageError
from perforator.commands._changes import carry_out, dry_run_option, tell


@click.command("enable")
@click.option(
    "--url",
    metavar="URL",
    help="The store to publish to. Without it, and with none in arc.conf, records stay here.",
)
@click.option(
    "--mail",
    metavar="ADDRESS",
    multiple=True,
    help="Whom to tell of incidents, through this host's mail system. `none` ends that.",
)
@config_option
@dry_run_option
@click.pass_context
def command(
    context: click.Context,
    url: str | None,
    mail: tuple[str, ...],
    config_path: Path | None,
    dry_run: bool,
) -> None:
    """Set this host up: the switch in arc.conf, the directory, A-REX's hook and the schedule.

    It then takes a first sample, checks the result, and says what will leave the host and whether
    A-REX needs a restart. It never restarts A-REX. A second run changes nothing, and a failure
    halfway leaves every file as it was. Once the changes are made, the exit status is that of
    `perforator check`.

    \b
    Example:
      perforator enable --dry-run
      perforator enable --mail admin@example.org
      perforator enable --url https://perfstore.example.org:8443
    """
    from perforator.enabling import installation, report
    from perforator.enabling.host import plan_enabling
    from perforator.enabling.schedule import is_running, other_schedules

    config, addresses = read_config(config_path, local=False), " ".join(mail) if mail else None
    plan, config, owner, scheduler = plan_enabling(config, url, mail=addresses)
    trial = [*installation.program("perforator"), "--version"]
    if owner.pw_uid and not os.geteuid() and installation.run_as(owner, trial)[0]:
        raise UsageError(
            f"the schedule would run as {owner.pw_name}, who cannot run {trial[0]}; "
            "install arc-perflog where every user can read it"
        )
    leaving = [*report.what_leaves(config), *report.who_is_told(config)]
    carry_out(plan, dry_run=dry_run)
    if not dry_run:
        config = read_config(config.path, local=False)
        if plan.changes:
            installation.run_as(owner, installation.command("systemdata", config))
        status, found = installation.run_as(
            owner, installation.command("perforator", config, "check")
        )
        tell("Checked the result:")
        for line in found.splitlines():
            click.echo(f"  {line}")
    for paragraph in leaving:
        tell(paragraph)
    for file in other_schedules(config):
        tell(f"{file} seems to run systemdata or perforator too. If so, remove that job.")
    if not is_running(scheduler):
        tell(f"Nothing is sampled or published yet, because {scheduler} is not running. Start it.")
    if dry_run:
        return
    if advice := report.restart_advice(config):
        tell(advice)
    if status:
        tell("Reporting is on, but a check has failed. Fix that, and run `perforator check`.")
    tell(f"For the first answer, run: {report.first_answer(config)}")
    context.exit(status)
