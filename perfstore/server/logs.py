"""The store's log, in which a client can neither forge a line nor flood out the others."""

from __future__ import annotations

import logging
import time
from collections import Counter

from perflog.internal.cli.program import printable

_MAX_LENGTH = 2000
_MAX_REPEATS = 10
_PERIOD_SECONDS = 60


def log_to_stderr(level: int = logging.INFO) -> None:
    root = logging.getLogger()
    root.addHandler(LineHandler())
    logging.getLogger("perfstore").setLevel(level)
    logging.captureWarnings(True)


class LineHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """One line for each event. Past ten in a minute, identical lines are only counted."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: Counter[str] = Counter()
        self._since = 0.0

    def format(self, record: logging.LogRecord) -> str:
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        lines = [f"{when} {record.levelname.lower()}: {_text(record)}"]
        if record.exc_info:
            trace = logging.Formatter().formatException(record.exc_info)
            lines += [f"    | {printable(line)}" for line in trace.split("\n")]
        return "\n".join(lines)

    def emit(self, record: logging.LogRecord) -> None:
        if abs(record.created - self._since) >= _PERIOD_SECONDS:
            self._report_repeats()
            self._since = record.created
        if record.levelno >= logging.WARNING:
            text = _text(record)
            self._seen[text] += 1
            if self._seen[text] > _MAX_REPEATS:
                return
        super().emit(record)

    def close(self) -> None:
        self._report_repeats()
        super().close()

    def _report_repeats(self) -> None:
        seen, self._seen = self._seen, Counter()
        for text, count in seen.items():
            if count > _MAX_REPEATS:
                message = f"{count - _MAX_REPEATS} more times: {text}"
                super().emit(logging.makeLogRecord({"msg": message, "levelname": "warning"}))


def _text(record: logging.LogRecord) -> str:
    return printable(record.getMessage()[:_MAX_LENGTH])
