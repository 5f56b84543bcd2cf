"""The `perflog` command."""

import click

from perflog.internal.cli.program import ProgramGroup, version_option


@click.group("perflog", cls=ProgramGroup, package="perflog.commands")
@version_option
def main() -> None:
    """Write and read timing records on this host.

    \b
    Example:
      export PERFLOG_DIR=./perf
      perflog time backends lrmscalltiming lrms=slurm -- squeue -a
      perflog summary
    """


if __name__ == "__main__":
    main()
