"""The `systemdata` command."""

from __future__ import annotations

from pathlib import Path

import click

from perflog.internal.cli.program import (
    Program,
    config_option,
    configuration,
    say,
    version_option,
    warn,
)

# Longer than the probes' own deadlines, and shorter than the five minutes between samples.
_DEADLINE_SECONDS = 180


@click.command("systemdata", cls=Program)
@click.option(
    "--print",
    "print_only",
    is_flag=True,
    help="Write the lines to standard output instead, whatever the switch says.",
)
@click.option(
    "--finish-job",
    "jobid",
    metavar="JOBID",
    help="For an epilog: sample only this job's monitoring files, and then remove them.",
)
@config_option
@version_option
def main(print_only: bool, jobid: str | None, config_path: Path | None) -> None:
    """Take one sample of this host, and append it to sysinfo.perflog.

    The sample covers load, CPU, memory, network and disks, and on a compute element ARC's
    processes, heartbeat, control directory, jobs and transfers, and the batch system's jobs. The
    stages of each job that has ended go to arex.perflog, and its staged files to data.perflog. A
    probe that fails or hangs is recorded as such in probetiming, and the others are still written.

    \b
    Example:
      systemdata --print
      PERFLOG_DIR=./perf systemdata
    """
    if print_only and jobid is not None:
        raise click.UsageError("--finish-job removes files, so it cannot go with --print.")
    config = configuration(config_path)
    if not (config.enabled or print_only):
        say("switched off: set enable_perflog_reporting = yes, or look with --print")
        return

    from perflog.internal.records.line import format_record
    from systemdata.detached import run_detached
    from systemdata.epilog import finish_job
    from systemdata.recording import records_of, take_sample
    from systemdata.sampler import Sampler

    if print_only:
        results = run_detached(Sampler(config).sample, _DEADLINE_SECONDS)
        click.echo(b"".join(map(format_record, records_of(config, results))), nl=False)
    else:
        results = run_detached(
            lambda: take_sample(config) if jobid is None else finish_job(config, jobid),
            _DEADLINE_SECONDS,
        )
        say(f"wrote the records of {len(results)} probes to {config.directory}")
    # The failure is in the sample. Under cron it would also be a mail every five minutes.
    report = warn if print_only else say
    for result in results:
        if result.status in ("failed", "timeout"):
            probe = " ".join(filter(None, (result.probe, result.path)))
            report(f"probe {probe}: {result.status}: {result.reason}")


if __name__ == "__main__":
    main()
