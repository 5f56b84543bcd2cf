"""Messages from a host with no store. Each scheduled run is a process of its own."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, TryLaterError
from perflog.internal.files.directory import closing_descriptor
from perflog.internal.files.locks import lock_by
from perflog.internal.times import find_zone
from perfstore.incidents.service import Incidents
from perfstore.notifying.ledger import Ledger
from perfstore.notifying.mail import Mail
from perfstore.notifying.message import Message, Sender
from perfstore.notifying.notifier import Notifier
from perfstore.notifying.receivers import Receiver, read_receivers

#: After this many runs in a row that did not finish, the receivers are told so.
_MAX_FAILED_RUNS = 4
_MAX_WAIT_SECONDS = 300


def receivers_of(config: Config) -> tuple[list[Receiver], PerflogError | None]:
    """Those that arc.conf names, and what is wrong with the file. That does not stop the mail."""
    mail: list[Receiver] = [Mail(address, config.hostname) for address in config.mail]
    try:
        return mail + (read_receivers(config.notify) if config.notify else []), None
    except PerflogError as error:
        return mail, error


@contextmanager
def watched_run(config: Config) -> Iterator[Callable[[Incidents], None]]:
    """Watch over one refresh, which ends by calling the yielded function to tell its news.

    A run counts as failed until it gets that far. So one that is killed or hangs is noticed too.
    """
    receivers, problem = receivers_of(config)
    is_default = config.path in (None, Path("/etc/arc.conf"))
    options = [] if is_default else ["--config", os.path.abspath(config.path or "")]
    sender = Sender(None, ["--local", *options], find_zone(config.timezone))
    turn = partial(_turn, config.directory, receivers)

    def tell(incidents: Incidents) -> None:
        with turn() as notifier:
            notifier.tell(incidents, sender)
            notifier.wait()
            notifier.ledger.state.failed_runs, notifier.ledger.state.run_error = 0, None
            _tell_of_runs(notifier, config.hostname, options)

    with turn() as notifier:
        if notifier.ledger.state.failed_runs >= _MAX_FAILED_RUNS:
            _tell_of_runs(notifier, config.hostname, options)
        notifier.ledger.state.failed_runs += 1
    try:
        yield tell
    except Exception as error:
        with turn() as notifier:
            notifier.ledger.state.run_error = str(error) or type(error).__name__
        raise
    if problem:
        raise problem


@contextmanager
def _turn(directory: Path, receivers: list[Receiver]) -> Iterator[Notifier]:
    """One process at a time reads the ledger, sends, and writes it."""
    flags = os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW
    with closing_descriptor(os.open(directory / ".notified.lock", flags, 0o600)) as lock:
        if not os.geteuid() and os.fstat(lock).st_nlink == 1:
            os.fchown(lock, directory.stat().st_uid, -1)
        if not lock_by(lock, time.monotonic() + _MAX_WAIT_SECONDS):
            raise TryLaterError("another perfstore is still sending messages")
        notifier = Notifier(Ledger(directory), receivers, time.time)
        try:
            yield notifier
        finally:
            notifier.wait()
        # This stops a run that could note nothing, and so would repeat every message.
        notifier.ledger.save()


def _tell_of_runs(notifier: Notifier, host: str, options: list[str]) -> None:
    """Tell those who do not know that the runs fail, or that they no longer do."""
    state = notifier.ledger.state
    if is_failing := bool(state.failed_runs):
        cause = state.run_error or "it was killed, or it hangs"
        message = Message(
            f"WARNING: {host}: No incident can be noticed, because perfstore refresh fails.",
            [f"The last {state.failed_runs} runs did not finish: {cause}."],
            [f"See more: {Sender(options=options).command('refresh')}"],
            "warning",
        )
    else:
        lines = ["Incidents are noticed again."]
        message = Message(f"ENDED: {host}: perfstore refresh works again.", lines, (), "success")
    for receiver, account in notifier.accounts():
        if account.knows_of_failed_runs != is_failing:
            told = partial(setattr, account, "knows_of_failed_runs", is_failing)
            notifier.deliver(receiver, account, message, told)
    notifier.wait()
