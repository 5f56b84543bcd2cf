"""A thread of the agent. It retries after a failure, and logs each cause only once in a row."""

from __future__ import annotations

import logging
import threading
import time

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, TryLaterError, describe
from perflog.internal.net.https import Session
from perflog.internal.net.pauses import pause_after
from perforator.upload import connect

#: Seconds until even a healthy session is made anew, so that a revoked store is noticed.
_SESSION_LIFE = 900.0

_log = logging.getLogger(__name__)


class Worker:
    """Calls `step` until it is stopped, pausing for ever longer while that fails."""

    #: What it does, for messages.
    job: str
    first_pause = 0.5
    longest_pause = 30.0

    def __init__(self, config: Config) -> None:
        self._config = config
        self._stopping = threading.Event()
        self._woken = threading.Event()
        self._hurried = threading.Event()
        self._session: Session | None = None
        self._session_since = 0.0
        # A daemon, because it may be stuck on a dead mount when the agent has to stop.
        self.thread = threading.Thread(target=self._run, name=self.job, daemon=True)

    def step(self) -> float | None:
        """Do what is due. Return the seconds until more is, or `None` to wait for `wake`."""
        raise NotImplementedError

    def recover(self) -> None:
        """Prepare for the next step after one has failed."""

    def finish(self) -> None:
        """Release what the steps held."""

    def wake(self) -> None:
        self._woken.set()

    def hurry(self) -> None:
        """As `wake`, but also cut short the pause after a failure."""
        self._hurried.set()
        self.wake()

    def stop(self) -> None:
        self._stopping.set()
        self.hurry()
        if session := self._session:
            session.abort()

    def session(self) -> Session:
        """The connection to the store, kept from one step to the next."""
        if time.monotonic() - self._session_since > _SESSION_LIFE:
            self.close_session()
        if self._session is None:
            self._session, self._session_since = connect(self._config), time.monotonic()
            self._session.max_reply = 2**22
            if self._stopping.is_set():
                self._session.abort()
        return self._session

    def close_session(self) -> None:
        """Have the next `session` read the certificate and the CA directory again."""
        session, self._session = self._session, None
        if session is not None:
            session.close()

    def _run(self) -> None:
        complaint, failures = None, 0
        while True:
            self._woken.clear()
            self._hurried.clear()
            if self._stopping.is_set():
                break
            try:
                seconds = self.step()
            except Exception as error:
                if self._stopping.is_set():
                    break
                complaint = self._complain(error, complaint)
                self.close_session()
                self.recover()
                is_passing = isinstance(error, TryLaterError)
                first = max(self.first_pause, 0 if is_passing else self.longest_pause / 3)
                self._hurried.wait(pause_after(failures, first, self.longest_pause))
                failures += 1
            else:
                if complaint:
                    _log.info("%s works again", self.job)
                complaint, failures = None, 0
                self._woken.wait(seconds)
        self.close_session()
        self.finish()

    def _complain(self, error: Exception, previous: str | None) -> str:
        cause = describe(error) or repr(error)
        if cause != previous:
            is_fault = not isinstance(error, (PerflogError, OSError))
            _log.warning("%s failed: %s; trying again", self.job, cause, exc_info=is_fault)
        return cause
