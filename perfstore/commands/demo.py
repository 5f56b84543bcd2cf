"""`perfstore demo`."""

from __future__ import annotations

import shlex
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click

from perfstore.commands._extras import require_store

_SECONDS_BETWEEN_UPLOADS = 120


@click.command("demo")
@click.option("--serve", is_flag=True, help="Add a simulated fleet, and leave the dashboard up.")
@click.option(
    "--local-ui",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="The dashboard's port, with --serve. Default: a free one.",
)
def command(serve: bool, local_ui: int) -> None:
    """Run the whole path on loopback, and print what the store then holds.

    It makes a throwaway CA and store, times real work, samples this host, and publishes that
    together with a real A-REX's output and simulated hosts in trouble. It needs no root, and leaves
    nothing behind.

    \b
    Example:
      perfstore demo
      perfstore demo --serve
    """
    require_store()
    from perfstore.demo.fleet import TROUBLED
    from perfstore.demo.jobs import STALLED_JOB, UNNOTICED_JOB
    from perfstore.demo.tour import started

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="perfstore-demo-") as home:  # noqa: SIM117
        with started(Path(home), click.echo, local_ui if serve else None) as tour:
            tour.publish_this_host()
            if not serve:
                # Its records are old, so on the dashboard it would only be a silent host.
                tour.publish_arex_output()
                sampled = "metric = controldirfiles or metric = loadavg or metric = memavailable"
                tour.query("summary", "--by", "host,metric", "--where", sampled)
                timings = "unit = s and system != sysinfo"
                tour.query("summary", "--by", "host,system,metric", "--where", timings)
                click.echo()
                tour.publish_fleet(TROUBLED)
                tour.query("findings", "--where", "host ~ *.simulated.example")
                click.echo("\nFor the dashboard, run: perfstore demo --serve")
                return
            tour.publish_fleet()
            with suppress(KeyboardInterrupt), tour.agents():
                tour.query("findings")
                tour.query("job", UNNOTICED_JOB)
                click.echo(f"\nTo query it:\n  perfstore hosts {shlex.join(tour.access)}")
                click.echo(f"\nJobs to look for: {UNNOTICED_JOB}, and the stalled {STALLED_JOB}.")
                click.echo(f"\nThe dashboard is at {tour.dashboard} until you press Ctrl-C.")
                while True:
                    time.sleep(_SECONDS_BETWEEN_UPLOADS)
                    tour.advance_fleet()
                    tour.sample_nodes()
