"""The `perfstore` command."""

import click

from perflog.internal.cli.program import ProgramGroup, version_option


@click.group("perfstore", cls=ProgramGroup, package="perfstore.commands")
@version_option
def main() -> None:
    """Collect the records that compute elements publish, and query them.

    \b
    Example:
      perfstore import --data ./store --host ce1.example.org /var/log/arc/perfdata/*.perflog
      perfstore summary --data ./store --by metric
    """


if __name__ == "__main__":
    main()
