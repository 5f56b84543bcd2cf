"""`perforator enable`"""

from __future__ import annotations

import os
import pwd
import subprocess
from pathlib import Path
from typing import Any

import click

from perflog.internal.cli.program import config_option, warn
from perflog.internal.config.load import read_config
from perflog.internal.errors import UsageError
from perforator.commands._changes import carry_out, dry_run_option, tell


@click.command("enable")
@click.option(
    "--url",
    metavar="URL",
    help="The store to publish to. Without it, and with none in arc.conf, records stay here.",
)
@config_option
@dry_run_option
@click.pass_context
def command(
    context: click.Context, url: str | None, config_path: Path | None, dry_run: bool
) -> None:
    """Set this host up: the switch in arc.conf, the directory, A-REX's hook and the schedule.

    It then takes a first sample, checks the result, and says what will leave the host and whether
    A-REX needs a restart. It never restarts A-REX. A second run changes nothing, and a failure
    halfway leaves every file as it was. Once the changes are made, the exit status is that of
    `perforator check`.

    \b
    Example:
      perforator enable --dry-run
      perforator enable --url https://perfstore.example.org:8443
    """
    from perforator.enabling import installation, report
    from perforator.enabling.host import plan_enabling
    from perforator.enabling.schedule import is_running, other_schedules

    plan, config, owner, scheduler = plan_enabling(read_config(config_path, local=False), url)
    trial = [*installation.program("perforator"), "--version"]
    if owner.pw_uid and not os.geteuid() and _run_as(owner, trial)[0]:
        raise UsageError(
            f"the schedule would run as {owner.pw_name}, who cannot run {trial[0]}; "
            "install arc-perflog where every user can read it"
        )
    leaving = list(report.what_leaves(config))
    carry_out(plan, dry_run=dry_run)
    if not dry_run:
        config = read_config(config.path, local=False)
        if plan.changes:
            _run_as(owner, installation.command("systemdata", config))
        status, found = _run_as(owner, installation.command("perforator", config, "check"))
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


def _run_as(owner: pwd.struct_passwd, words: list[str]) -> tuple[int, str]:
    """Run a command with the schedule's permissions, and return its exit status and output."""
    options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "cwd": "/"}
    if owner.pw_uid != os.geteuid():
        groups = os.getgrouplist(owner.pw_name, owner.pw_gid)
        options.update(user=owner.pw_uid, group=owner.pw_gid, extra_groups=groups)
    environment = {name: value for name, value in os.environ.items() if name != "PERFLOG_DIR"}
    try:
        result = subprocess.run(words, env=environment, **options)
    except OSError as error:
        warn(f"{owner.pw_name} cannot run {words[0]}: {error.strerror}")
        return 1, ""
    return result.returncode, os.fsdecode(result.stdout)
