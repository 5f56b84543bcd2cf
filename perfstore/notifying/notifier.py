"""Sends each receiver its news. Each delivery has a thread, so that none holds up another."""

from __future__ import annotations

import hashlib
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from perflog.internal.errors import PerflogError
from perfstore import cancelling
from perfstore.findings.history import MINUTE
from perfstore.incidents.service import Incidents
from perfstore.notifying import lapses
from perfstore.notifying.gathering import is_ripe
from perfstore.notifying.ledger import Account, Lapse, Ledger
from perfstore.notifying.message import Message, Sender, compose
from perfstore.notifying.news import News, Survey
from perfstore.notifying.receivers import Receiver

_log = logging.getLogger(__name__)

_ROUND_SECONDS = 10.0
#: A failing receiver is tried again after a quarter of the time that it has failed, within these.
_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 20, 14 * MINUTE
#: The time of the last look is noted this coarsely, to spare the disk. A longer gap is a pause.
_LOOK_SECONDS, _PAUSE_SECONDS = 5 * MINUTE, 25 * MINUTE


def key_of(receiver: Receiver) -> str:
    return hashlib.sha256(receiver.address.encode()).hexdigest()[:16]


class Notifier:
    """A message counts as told once its receiver has taken it, so a kill just then repeats it."""

    def __init__(
        self, ledger: Ledger, receivers: Sequence[Receiver], clock: Callable[[], float]
    ) -> None:
        self.ledger, self.receivers, self._clock = ledger, receivers, clock
        self._lock = threading.RLock()
        self._deliveries: dict[str, threading.Thread] = {}
        self._closing, self._cancellation = threading.Event(), cancelling.Cancellation()
        self._thread: threading.Thread | None = None

    def start(
        self, incidents: Incidents, sender: Sender, read: Callable[[], Sequence[Receiver]]
    ) -> None:
        """Tell the news in the background. `read` gives the receivers as they are listed now."""
        follow = partial(self._follow, incidents, sender, read)
        self._thread = threading.Thread(target=follow, name="notifier", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._cancellation.cancel()
        if self._thread:
            self._thread.join()
        self.wait(2)

    def wait(self, seconds: float | None = None) -> None:
        """Wait for each delivery that is under way."""
        for thread in list(self._deliveries.values()):
            thread.join(seconds)

    def accounts(self) -> list[tuple[Receiver, Account]]:
        with self._lock:
            state, now = self.ledger.state, self._clock()
            state.open_accounts(list(map(key_of, self.receivers)), now - now % _LOOK_SECONDS)
            return [(each, state.accounts[key_of(each)]) for each in self.receivers]

    def tell(self, incidents: Incidents, sender: Sender) -> None:
        """Begin a delivery to each receiver whose news is ripe."""
        state = self.ledger.state
        try:
            if incidents.store.condition().building is not None:
                return
            if not state.looked:
                incidents.catch_up()  # All that a first replay finds to last makes one message.
            survey = Survey(incidents, incidents.store.archive.clock())
        except PerflogError as error:
            lapse = Lapse(self._clock(), str(error))
            self._tell(None, {**state.lapses, lapses.EVERY_HOST: lapse}, sender)
            raise
        self._tell(survey, survey.lapses(self._clock()), sender)

    def _tell(self, survey: Survey | None, unjudged: Mapping[str, Lapse], sender: Sender) -> None:
        with self._lock:
            state, now = self.ledger.state, self._clock()
            if now - state.looked > _PAUSE_SECONDS:
                state.resumed = now
            state.looked = now - now % _LOOK_SECONDS
            lapses.follow(state, unjudged)
            muted = list(filter(survey.is_in_downtime, unjudged)) if survey else []
            for receiver, account in self.accounts():
                if self._is_busy(receiver):
                    continue
                news = survey.news(account.entries, state.resumed) if survey else []
                if 0 < account.retry - now <= _MAX_RETRY_SECONDS:
                    continue
                if survey and is_ripe(news, survey, account.last_sent, now):
                    for each in news:
                        each.entry.is_owed = True
                    told = partial(_note_told, account, news, now)
                    self.deliver(receiver, account, compose(news, sender), told)
                elif lapsed := lapses.news(state, account.lapses, muted, sender, now):
                    message, hosts = lapsed
                    self.deliver(
                        receiver, account, message, partial(setattr, account, "lapses", hosts)
                    )
            self._save()

    def deliver(
        self, receiver: Receiver, account: Account, message: Message, told: Callable[[], None]
    ) -> None:
        """Begin to send. `told` notes in the ledger that the message was taken."""
        with self._lock:
            self._save()
            send = partial(self._send, receiver, account, message, told)
            thread = threading.Thread(target=send, name="delivery", daemon=True)
            self._deliveries[key_of(receiver)] = thread
            thread.start()

    def failures(self) -> dict[str, float]:
        """For how many seconds each receiver has been failing."""
        accounts, now = self.ledger.state.accounts, self._clock()
        found = {each.name: accounts.get(key_of(each)) for each in self.receivers}
        return {
            name: max(1, now - each.failing_since) if each and each.failing_since else 0
            for name, each in found.items()
        }

    def _is_busy(self, receiver: Receiver) -> bool:
        thread = self._deliveries.get(key_of(receiver))
        return bool(thread and thread.is_alive())

    def _send(
        self, receiver: Receiver, account: Account, message: Message, told: Callable[[], None]
    ) -> None:
        try:
            receiver.send(message)
            failure = None
        except Exception as error:  # Only our own errors are known to hold no secret.
            failure = str(error) if isinstance(error, PerflogError) else type(error).__name__
        with self._lock:
            now, account.failure = self._clock(), failure
            if failure:
                account.failing_since = account.failing_since or now
                rest = (now - account.failing_since) / 4
                account.retry = now + min(max(rest, _MIN_RETRY_SECONDS), _MAX_RETRY_SECONDS)
                _log.warning("a message to %s is delayed: %s", receiver.name, failure)
            else:
                account.failing_since, account.retry = None, 0
                told()
                _log.info("told %s: %s", receiver.name, message.written()[0])
            self._save()

    def _save(self) -> None:
        try:
            self.ledger.save()
        except PerflogError as error:  # Trouble with the disk is no reason to keep quiet.
            _log.error("%s", error)

    def _follow(
        self, incidents: Incidents, sender: Sender, read: Callable[[], Sequence[Receiver]]
    ) -> None:
        complaint = None
        with self._cancellation.applied():
            while True:
                try:
                    self.receivers, complaint = read(), None
                except PerflogError as error:
                    if complaint != (complaint := str(error)):
                        _log.error("%s; the receivers that were read before stay in use", error)
                try:
                    self.tell(incidents, sender)
                except Exception as error:
                    if not self._closing.is_set():
                        trace = not isinstance(error, PerflogError)
                        _log.error("messages are delayed: %s", error, exc_info=trace)
                if self._closing.wait(_ROUND_SECONDS):
                    return


def _note_told(account: Account, news: Sequence[News], now: float) -> None:
    account.last_sent = now
    for each in news:
        if each.severity:
            entry = each.entry
            entry.known, entry.is_told, entry.is_owed, entry.due = each.severity, True, False, None
        else:
            del account.entries[each.id]
