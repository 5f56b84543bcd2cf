"""A process's handle on its job: updates gather in memory, and a timer commits them."""

from __future__ import annotations

import logging
import math
import numbers
import os
import threading
import weakref
from contextlib import suppress
from pathlib import Path

from perflog.internal.errors import InvalidValueError, checked, describe, require_errno
from perflog.internal.jobfiles import files, toml
from perflog.internal.jobfiles.merge import Update
from perflog.internal.jobfiles.toml import Value
from perflog.jobmon import _environment

_COMMIT_DELAY = 0.5
_LOCK_TIMEOUT = 5.0

_log = logging.getLogger("perflog.jobmon")
_log.addHandler(logging.NullHandler())

_jobs: weakref.WeakSet[Job] = weakref.WeakSet()


def open(jobid: str | int | None = None, directory: str | os.PathLike[str] | None = None) -> Job:
    """A handle on this process's job. Outside a job, its methods do nothing."""
    return Job(_environment.find_jobid(jobid), _environment.find_directory(directory))


class Job:
    """Made by `open`. Safe across threads and `fork`.

    Monitoring must not end a job, so no method raises: each returns whether it succeeded, and
    leaves the cause of a failure in `error`.
    """

    def __init__(self, jobid: str | None, directory: Path) -> None:
        self.jobid = jobid
        self.error: str | None = None
        self._directory = directory
        self._start_afresh()
        _jobs.add(self)

    def _start_afresh(self) -> None:
        self._pending: dict[str, dict[str, Update]] = {kind: {} for kind in files.KINDS}
        self._refused = False
        self._timer: threading.Timer | None = None
        # Re-entrant, for signal handlers. Updates take only the first, and so never wait for I/O.
        self._updating = threading.RLock()
        self._writing = threading.RLock()

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def config(self, scope: str, name: str, value: Value) -> bool:
        """Record a setting as `scope.name`. It keeps its type."""
        return self._update("config", f"{scope}.{name}", value)

    def progress(self, name: str, value: float) -> bool:
        """Set a counter."""
        return self._update("progress", name, value)

    def add(self, name: str, amount: int = 1) -> bool:
        """Add to a counter. What the job's processes add is summed."""
        return self._update("progress", name, amount, is_delta=True)

    def capture_env(self) -> bool:
        """Record the scheduler's, OpenMP's, MPI's and the module system's variables."""
        results = [self._update("env", *variable) for variable in _environment.captured_variables()]
        return all(results)

    def commit(self) -> bool:
        """Write now. False also if a file has refused an update since the last call."""
        written = self._write()
        refused, self._refused = self._refused, False
        return written and not refused

    def close(self) -> bool:
        """Commit, and stop the timer."""
        timer, self._timer = self._timer, None
        if timer:
            timer.cancel()
        return self.commit()

    def _update(self, kind: str, key: str, value: object, *, is_delta: bool = False) -> bool:
        if self.jobid is None:
            return True
        try:
            update = Update(checked(_accept, kind, value, is_delta), is_delta)
            with self._updating:
                self._queue(kind, key, update)
        except InvalidValueError as error:
            return self._fail(f"{key}: {error}")
        return self._timer is not None or self._schedule()

    def _queue(self, kind: str, key: str, update: Update) -> None:
        pending = self._pending[kind]
        if not isinstance(key, str) or key not in pending:
            checked(toml.check_key, key)
            if len(pending) >= toml.MAX_KEYS:
                raise InvalidValueError(f"a file has at most {toml.MAX_KEYS} keys")
        pending[key] = update.after(pending.get(key))

    def _schedule(self) -> bool:
        # Not a daemon: then Python waits for it at exit, in a multiprocessing child too.
        if threading.main_thread().is_alive():
            with suppress(RuntimeError):  # No more threads.
                self._timer = timer = threading.Timer(_COMMIT_DELAY, self._on_timer)
                timer.daemon = False
                timer.start()
                return True
        self._timer = None
        return self._write()

    def _on_timer(self) -> None:
        self._timer = None
        if not self._write() and self._timer is None and threading.main_thread().is_alive():
            self._schedule()

    def _write(self) -> bool:
        with self._writing:
            results = [self._write_file(kind) for kind in files.KINDS]
        return all(results)

    def _write_file(self, kind: str) -> bool:
        with self._updating:
            updates, self._pending[kind] = self._pending[kind], {}
        if not updates or self.jobid is None:
            return True
        failure = f"cannot update the {kind} file in {self._directory}"
        try:
            stem = checked(files.stem_of, self.jobid)
            refusals = files.commit(self._directory, stem, kind, updates, _LOCK_TIMEOUT)
        except OSError as error:
            require_errno(error)
            return self._fail(f"{failure}: {describe(error)}")
        except InvalidValueError as error:
            return self._fail(f"{failure}: {error}")
        finally:
            if updates:
                self._put_back(kind, updates)
        for refusal in refusals:
            self._refused = True
            self._fail(refusal)
        return True

    def _put_back(self, kind: str, updates: dict[str, Update]) -> None:
        with self._updating:
            newer, self._pending[kind] = self._pending[kind], updates
            for key, update in newer.items():
                try:
                    self._queue(kind, key, update)
                except InvalidValueError as error:
                    self._fail(f"{key}: {error}")

    def _fail(self, cause: str) -> bool:
        if cause != self.error:
            _log.warning("job %s: %s", self.jobid, cause)
        self.error = cause
        return False


def _accept(kind: str, value: object, is_delta: bool) -> Value:
    """`value` as a built-in type, which NumPy's numbers are not."""
    if type(value) not in (bool, int, float, str):
        if isinstance(value, numbers.Integral):
            value = int(value)
        elif isinstance(value, numbers.Real):
            value = float(value)
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
    toml.check_value(value)
    assert isinstance(value, (int, float, str))
    if is_delta and type(value) is not int:
        raise ValueError("the amount must be an integer")
    if kind == "progress" and (isinstance(value, (bool, str)) or not math.isfinite(value)):
        raise ValueError("progress must be a finite number")
    return value


def _forget_parents_updates() -> None:
    for job in list(_jobs):
        job._start_afresh()


os.register_at_fork(after_in_child=_forget_parents_updates)
