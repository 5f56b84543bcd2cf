"""`perforator status`"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from perflog.internal.cli.program import config_option, configuration, printable
from perflog.internal.errors import PerflogError, UsageError, describe
from perflog.internal.records.units import readable
from perflog.internal.words import plural


class _NagiosCommand(click.Command):
    """Bad usage is UNKNOWN, on standard output. To Nagios, click's status 2 is critical."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            _print(f"UNKNOWN: {error.format_message()}")
            ctx.exit(3)


@click.command("status", cls=_NagiosCommand)
@config_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json"]),
    default="table",
    show_default=True,
    help="How to print it.",
)
@click.pass_context
def command(context: click.Context, config_path: Path | None, output_format: str) -> None:
    """Show what is wrong with this host and what to do, and then the state of publishing.

    It judges A-REX, the web service, disks, memory, certificates and the clock from the last
    samples, as the store does. It then shows the switch, the backlog, the last success and error,
    and what was set aside or dropped.

    It changes nothing and opens no connection. The first line and the exit status suit a Nagios
    check: 0 ok or switched off, 1 warning, 2 critical or bad configuration, 3 unknown or bad usage.

    \b
    Example:
      perforator status --format json
    """
    from perforator.condition import STATES, condition
    from perforator.vitals import DEADLINE_SECONDS
    from systemdata.detached import run_detached

    try:
        config = configuration(config_path, local=False)
        found = run_detached(lambda: condition(config, time.time()), DEADLINE_SECONDS)
    except UsageError as error:
        found = {"state": "critical", "reasons": [str(error)]}
    except PerflogError as error:
        found = {"state": "unknown", "reasons": [str(error)]}
    except OSError as error:
        remedy = "; run this as the directory's owner" if isinstance(error, PermissionError) else ""
        found = {"state": "unknown", "reasons": [f"cannot read {describe(error)}{remedy}"]}
    except Exception as error:  # Python's own status, 1, would read as a mere warning.
        found = {"state": "unknown", "reasons": [f"perforator status failed: {error!r}"]}
    if output_format == "json":
        click.echo(json.dumps(found))
    else:
        for line in _lines(found):
            _print(line)
    context.exit(STATES.index(found["state"]))


def _print(line: str) -> None:
    # To Nagios, what follows a bar is performance data.
    click.echo(printable(line).replace("|", r"\x7c"))


def _lines(found: dict[str, Any]) -> Iterator[str]:
    fine = "nothing is overdue" if found.get("enabled") else "switched off"
    yield f"{found['state'].upper()}: {'; '.join(found['reasons']) or fine}"
    if "backlog" not in found:
        return
    waiting, error, dropped = found["backlog"], found["last_error"], found["dropped"]
    rows = [
        *((each["severity"], f"{each['summary']} {each['advice']}") for each in found["findings"]),
        ("switch", "on" if found["enabled"] else "off"),
        ("directory", found["directory"]),
        ("store", found["url"] or "none"),
        ("backlog", _backlog(waiting) if waiting["files"] else "none"),
        ("last sample", found["last_sample"] or "none found"),
        ("last run", found["last_run"] or "never"),
        ("last success", found["last_success"] or "never"),
        ("last error", f"{error['time']}: {error['message']}" if error else "none"),
        ("dropped", _dropped(dropped) if dropped["files"] else "nothing"),
    ]
    if not found["url"]:  # The files are then this host's own records, and wait for nothing.
        rows = [row for row in rows if row[0] not in ("backlog", "last success")]
    for file in found["not_published"]:
        rows.append(("not published", f"{file['path']}: {file['reason']}"))
    for file in found["set_aside"]:
        rows.append(("set aside", f"{file['path']}: {file['reason']}"))
        rows.append(("", f"to queue it again: {file['requeue']}"))
    for label, text in rows if found["set_aside"] else [*rows, ("set aside", "nothing")]:
        yield f"{label:<13} {text}"


def _backlog(waiting: dict[str, Any]) -> str:
    files = plural(waiting["files"], "file")
    size, age = readable(waiting["bytes"], "B"), readable(waiting["age"], "s")
    return f"{size} in {files}, the oldest last written {age} ago"


def _dropped(dropped: dict[str, Any]) -> str:
    size = readable(dropped["bytes"], "B")
    return f"{dropped['records']:,} records ({size}) in all, last at {dropped['last']}"
