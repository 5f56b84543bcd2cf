"""The options that say which store a command is for, and which of its records."""

from __future__ import annotations

import functools
import os
import pwd
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perflog.internal.cli.options import since_option, timezone_option, until_option, where_option
from perflog.internal.cli.program import config_option, configuration
from perflog.internal.cli.progress import progress
from perflog.internal.errors import PerflogError, UsageError
from perfstore.commands._extras import require_store
from perfstore.commands._local import filled_copy, history, why_empty_copy
from perfstore.commands._signals import cleaning_up_on_signals
from perfstore.commands._warnings import telling_warnings

if TYPE_CHECKING:
    from perfstore.client import Client
    from perfstore.store import Store

_Command = Callable[..., None]
_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
_DIRECTORY = click.Path(file_okay=False, readable=False, path_type=Path)

data_option = click.option(
    "--data", type=_DIRECTORY, required=True, metavar="DIR", help="The store's data directory."
)

opensearch_option = click.option(
    "--opensearch",
    metavar="URL",
    help="The OpenSearch cluster that holds the index. Default: DuckDB, in the data directory.",
)

note_option = click.option("--note", metavar="TEXT", help="Why, for whoever looks next.")

_CLIENT_OPTIONS = {
    "url": click.option(
        "--url", metavar="URL", help="The store, as https://HOST:PORT. Default: $PERFSTORE_URL."
    ),
    "cert": click.option(
        "--cert", type=_FILE, help="Your certificate. Default: ~/.globus/usercert.pem."
    ),
    "key": click.option(
        "--key", type=_FILE, help="Its key. Default: in --cert, or else ~/.globus/userkey.pem."
    ),
    "ca_dir": click.option(
        "--ca-dir",
        type=_DIRECTORY,
        metavar="DIR",
        help="The CAs to trust. Default: /etc/grid-security/certificates.",
    ),
}

_DATA_OPTIONS = {
    "data": click.option(
        "--data", type=_DIRECTORY, metavar="DIR", help="A stopped store's data, instead of --url."
    ),
    "opensearch": opensearch_option,
}

_LOCAL_OPTIONS = {
    "local": click.option("--local", is_flag=True, help="This host's own files, instead of --url."),
    "config_path": config_option,
}


@dataclass(frozen=True)
class Source:
    """A running store, unless `data` names a stopped one or `local` asks for none."""

    url: str | None
    cert: Path | None
    key: Path | None
    ca_dir: Path | None
    data: Path | None = None
    opensearch: str | None = None
    local: bool = False
    config_path: Path | None = None
    #: What `reader` learns of this host's own files: how far back they go, or why they are empty.
    notes: list[str] = field(default_factory=list)
    why_empty: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.url and self.data:
            raise UsageError("give --url or --data, not both")
        if self.local and (self.url or self.data):
            raise UsageError(f"give --local or {'--url' if self.url else '--data'}, not both")
        if self.config_path and not self.local:
            raise UsageError("--config goes with --local")
        if self.opensearch and not self.data:
            raise UsageError("--opensearch goes with --data")

    @property
    def is_remote(self) -> bool:
        return not (self.data or self.local)

    @contextmanager
    def reader(self) -> Iterator[Client]:
        """A client of the store, wherever that is."""
        from perfstore.client import Client

        if self.is_remote:
            credentials = {"cert": self.cert, "key": self.key, "ca_dir": self.ca_dir}
            with Client(self.url, **credentials, password=_ask_passphrase) as client:
                yield client
            return
        require_store(opensearch=bool(self.opensearch))
        from perfstore.incidents.service import Incidents
        from perfstore.questions.direct import DirectClient
        from perfstore.questions.view import View

        with self._store() as store, Incidents(store) as incidents:
            view = View(store, None, incidents, _local_user())
            with DirectClient(view) as client:
                yield client

    @contextmanager
    def _store(self) -> Iterator[Store]:
        from perfstore.store import Store

        if self.data:
            with Store(self.data, self.opensearch, create=False) as store:
                with progress("indexing") as advance:
                    store.catch_up(advance)
                yield store
        else:
            config = configuration(self.config_path)
            with filled_copy(config) as copy:
                if copy.is_empty():
                    self.why_empty[copy.host] = why_empty_copy(config, copy)
                else:
                    self.notes.append(history(config, copy))
                yield copy.store


def source_options(command: _Command) -> _Command:
    """Give a command `source: Source`, from `--url` and its credentials, `--data` or `--local`."""
    return _with_source(command, {**_CLIENT_OPTIONS, **_DATA_OPTIONS, **_LOCAL_OPTIONS})


def client_options(command: _Command) -> _Command:
    """As `source_options`, for a command that needs a running store."""
    return _with_source(command, _CLIENT_OPTIONS)


def selection_options(command: _Command) -> _Command:
    """Give a command `timezone`, and `where`, `since` and `until` for the client's methods."""
    return where_option(since_option(until_option(timezone_option(command))))


def _with_source(command: _Command, options: Mapping[str, Callable[..., Any]]) -> _Command:
    @functools.wraps(command)
    def with_source(**given: Any) -> None:
        source = Source(**{name: given.pop(name) for name in options})
        if not (source.url or source.data or source.local or os.environ.get("PERFSTORE_URL")):
            flags = " or ".join(f"--{name}" for name in ("url", "data", "local") if name in options)
            raise UsageError(f"no store is named; give {flags}, or set PERFSTORE_URL")
        with cleaning_up_on_signals(), telling_warnings():
            command(source=source, **given)

    decorated: _Command = with_source
    for option in reversed(list(options.values())):
        decorated = option(decorated)
    return decorated


def _local_user() -> str:
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = str(os.getuid())
    behind = os.environ.get("SUDO_USER")
    return f"local user {name}" + (f" (sudo by {behind})" if behind else "")


def _ask_passphrase() -> str:
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        raise PerflogError(
            "the key is encrypted, and there is no terminal to ask for its passphrase; "
            "give a --key that has none"
        ) from None
    return str(click.prompt("Passphrase for your key", hide_input=True, err=True))
