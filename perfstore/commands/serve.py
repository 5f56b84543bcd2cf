"""`perfstore serve`."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from perflog.internal.config.fields import OPTIONS, parse_size
from perflog.internal.errors import UsageError
from perfstore.commands._extras import require_store
from perfstore.commands._options import data_option, opensearch_option
from perfstore.http.settings import Limits, ServeSettings

_PATH = click.Path(path_type=Path)
_file_option = partial(click.option, type=_PATH, metavar="FILE")


def _explained(parse: Callable[[str], object]) -> Callable[[str], object]:
    """An option's type that gives its reason. Of a `ValueError`, click 8.1 shows only the text."""

    def convert(text: str) -> object:
        try:
            return parse(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return convert


def _address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([^\]]+)\]|([^:\[\]]+)):([0-9]{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise ValueError("must be HOST:PORT, such as [::]:8443 or 127.0.0.1:8443")
    return match[1] or match[2], int(match[3])


def _days(text: str) -> float:
    if not re.fullmatch(r"[0-9]{0,5}\.?[0-9]+", text) or not 0 < float(text) <= 36500:
        raise ValueError("must be a number of days above 0 and up to 36500")
    return float(text)


@click.command("serve")
@data_option
@click.option(
    "--listen",
    type=_explained(_address),
    metavar="HOST:PORT",
    required=True,
    help="Where to take HTTPS. [::] is every IPv4 and IPv6 address, and port 0 is a free one.",
)
@_file_option(
    "--cert", help="The store's certificate, and any intermediates after it.", required=True
)
@_file_option("--key", help="Its key, with no passphrase.", required=True)
@click.option(
    "--ca-dir",
    type=_PATH,
    metavar="DIR",
    required=True,
    help="The CAs whose hosts may upload, with their CRLs and namespace files.",
)
@_file_option("--readers", help="Who may read everything: a slash-form DN a line.", required=True)
@_file_option("--bans", help="Who is refused: a DN or a host name a line.")
@_file_option("--robots", help='Robot certificates that may upload: "DN" HOSTNAME on each line.')
@click.option("--require-crl", is_flag=True, help="Refuse even uploads if a CA has no current CRL.")
@_file_option("--notify", help="Who is told of incidents: an Apprise URL a line. Default: no one.")
@click.option(
    "--public-url",
    type=_explained(OPTIONS["perflog_url"][1]),
    metavar="URL",
    help="The store's address in messages. Default: its certificate's name, and its port.",
)
@opensearch_option
@_file_option(
    "--live-metrics", help="A refresh interval for each live metric, in TOML. Default: 2 s."
)
@click.option(
    "--keep-days",
    type=_explained(_days),
    metavar="DAYS",
    help="Remove what was uploaded longer ago. Default: keep everything.",
)
@click.option(
    "--keep-rollup-days",
    type=_explained(_days),
    metavar="DAYS",
    help="With --keep-days, when hourly and daily figures go too. Default: never.",
)
@click.option(
    "--memory",
    type=_explained(parse_size),
    metavar="SIZE",
    help="The memory to stay within, at least 512M. Default: a quarter of the machine's, from 1G "
    "to 16G, and at most three quarters of a cgroup's limit.",
)
@click.option(
    "--rate-limit",
    type=click.IntRange(1, 10**9),
    default=Limits.rate,
    metavar="COUNT",
    help=f"Requests a minute from one host to one route. Default: {Limits.rate}.",
)
@click.option(
    "--daily-quota",
    type=_explained(parse_size),
    default=f"{Limits.daily_quota >> 30}G",
    metavar="SIZE",
    help=f"What one host may upload in a day, uncompressed. Default: {Limits.daily_quota >> 30}G.",
)
@click.option(
    "--reserve",
    type=_explained(parse_size),
    metavar="SIZE",
    help="Free disk space that no upload may take. Default: 5 % of the disk, and at most 2G.",
)
@click.option(
    "--local-ui",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Also serve read-only plain HTTP on 127.0.0.1. The log has its URL and token.",
)
def command(listen: tuple[str, int], rate_limit: int, daily_quota: int, **options: Any) -> None:
    """Take uploads and answer queries, over mutual TLS.

    Any host with a certificate from a CA in the CA directory may upload. The CA directory, the
    lists and the store's certificate are read again when they change. SIGTERM finishes the
    uploads in flight, and ends the store within 10 seconds. The log goes to standard error.

    \b
    Example:
      perfstore serve --data /var/lib/perfstore --listen [::]:8443 \\
          --cert hostcert.pem --key hostkey.pem \\
          --ca-dir /etc/grid-security/certificates --readers readers
    """
    records, rollups = options["keep_days"], options["keep_rollup_days"]
    if rollups and not (records and records <= rollups):
        raise UsageError("roll-ups outlast records: --keep-rollup-days needs a lower --keep-days")
    require_store(opensearch=bool(options["opensearch"]))
    from perfstore.server.logs import log_to_stderr
    from perfstore.server.ports import run

    log_to_stderr()
    limits = Limits(rate=rate_limit, daily_quota=daily_quota, reserve=options.pop("reserve"))
    run(ServeSettings(host=listen[0], port=listen[1], limits=limits, **options))
