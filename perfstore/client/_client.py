"""The store's routes, as methods."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, Union

from perflog.internal.errors import PerflogError, UsageError
from perflog.internal.net.https import open_session
from perflog.internal.query.summary import DEFAULT_BY
from perflog.internal.records.record import Record, format_time
from perflog.internal.times import parse_when
from perfstore.client._connection import Connection, Reply, checked_url
from perfstore.client._judged import JUDGED_HEADER, Judged
from perfstore.client._output_file import output_file
from perfstore.client._warnings import UnjudgedWarning, pass_on
from perfstore.client._watch import WATCH_TIMEOUT, Item, watch_items

if TYPE_CHECKING:
    from perflog.internal.net.credentials import Password

#: A `datetime`, or text such as `2h`, `yesterday` or ISO 8601. With no zone, it is local time.
When = Union[datetime, str, None]
StrPath = Union[str, "os.PathLike[str]"]

_T = TypeVar("_T")


class Client:
    """A connection to a store, as the holder of a certificate.

    The defaults are `$PERFSTORE_URL`, `usercert.pem` and `userkey.pem` in `~/.globus`, and
    `/etc/grid-security/certificates`. `password` opens an encrypted key, and may be a function.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        cert: StrPath | None = None,
        key: StrPath | None = None,
        ca_dir: StrPath | None = None,
        password: Password = None,
    ) -> None:
        self.url = checked_url(url or os.environ.get("PERFSTORE_URL"))
        if cert is None:
            # `Path.home` would raise in a container whose user has no home.
            globus = Path(os.path.expanduser("~/.globus"))
            cert, key = globus / "usercert.pem", key or globus / "userkey.pem"
        session = open_session(
            Path(cert),
            Path(key or cert),
            Path(ca_dir or "/etc/grid-security/certificates"),
            password=password,
        )
        self._http = Connection(self.url, session)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.session.close()

    def whoami(self) -> dict[str, Any]:
        """The name and the rights that the store gives to our certificate."""
        return next(self._rows("/v1/whoami", {}))

    def records(
        self, where: str | None = None, *, since: When = None, until: When = None
    ) -> Iterator[Record]:
        """Every matching record in order of time, as it arrives. An answer cut short raises."""
        rows = self._rows("/v1/records", _texts(where=where, since=since, until=until))
        return map(Record.from_dict, rows)

    def summary(
        self,
        where: str | None = None,
        *,
        since: When = None,
        until: When = None,
        by: str | Sequence[str] = DEFAULT_BY,
        step: timedelta | str | None = None,
        approximate: bool = False,
    ) -> list[dict[str, Any]]:
        """A row for each group: the `by` names, `time` with a step, `unit` and the statistics.

        `approximate` reads the roll-ups: far quicker, with percentiles within 2 %.
        """
        params = _texts(where=where, since=since, until=until, by=by, step=step)
        params |= {"percentiles": "approximate"} if approximate else {}
        return list(self._rows("/v1/summary", params))

    def findings(
        self,
        host: str | None = None,
        *,
        where: str | None = None,
        since: When = None,
        until: When = None,
    ) -> Judged:
        """A list with a row for each finding in the period, by default the last day, worst first.

        A host that could not be judged gives a `StoreWarning`, and is in the list's `reasons`.
        """
        return self._judged(
            "/v1/findings", _texts(where=where, since=since, until=until, host=host)
        )

    def mute(
        self,
        incident: str | None = None,
        duration: timedelta | str | float | None = None,
        *,
        host: str | None = None,
        note: str | None = None,
    ) -> dict[str, Any]:
        """Let an incident, or all on a `host`, alert no one for a `duration` such as "2h".

        A number is seconds, and 0 ends the mute. Returns the decision.
        """
        params = _texts(incident=incident, host=host, duration=duration, note=note)
        (row,) = self._rows("/v1/mute", params, "PUT")
        return row

    def accept(self, incident: str, *, note: str | None = None) -> dict[str, Any]:
        """End an incident: its level is the usual one, or its silent host is retired."""
        (row,) = self._rows("/v1/accept", _texts(incident=incident, note=note), "PUT")
        return row

    def explain(
        self,
        host: str | None = None,
        *,
        metric: str | None = None,
        where: str | None = None,
        since: When = None,
        until: When = None,
    ) -> Judged:
        """What slowed on `host`, worst first; or with none, `metric` by version and by host."""
        params = _texts(where=where, since=since, until=until, host=host, metric=metric)
        return self._judged("/v1/explain", params)

    def releases(
        self, where: str | None = None, *, since: When = None, until: When = None
    ) -> list[dict[str, Any]]:
        """A row for each change of ARC's version and each timing, the largest change first.

        The period is the last 90 days by default. `low` and `high` are `None` for too few hosts,
        and too few records give a `StoreWarning`.
        """
        return list(self._rows("/v1/releases", _texts(where=where, since=since, until=until)))

    def job(self, id: str, *, host: str | None = None) -> list[dict[str, Any]]:
        """Each job that has this ARC id, URL or batch id, with its stages. The latest is first."""
        return list(self._rows("/v1/job", _texts(id=id, host=host)))

    def jobs(
        self,
        where: str | None = None,
        *,
        host: str | None = None,
        since: When = None,
        until: When = None,
        unfinished: bool = False,
        by: str | Sequence[str] = (),
        sort: str | Sequence[str] = (),
        limit: int | None = None,
    ) -> list[dict[str, Any]]:
        """A row for each job that was alive in the period, by default the last day; or with `by`,
        a row of counts for each group. `sort` names fields, with a `-` for the largest first.

        A list stops at `limit`, by default 1,000 jobs, and a `StoreWarning` then says so. With
        `unfinished`, one says how fresh and how complete the answer is.
        """
        params = _texts(where=where, since=since, until=until, host=host)
        params |= _texts(unfinished=unfinished, by=by, sort=sort, limit=limit)
        return list(self._rows("/v1/jobs", params))

    def hosts(self) -> list[dict[str, Any]]:
        """A row for each host that has published."""
        return list(self._rows("/v1/hosts", {}))

    def rejected(
        self, host: str | None = None, *, since: When = None, until: When = None
    ) -> Iterator[dict[str, Any]]:
        """The lines that gave no record, by uploader and by when they were received."""
        return self._rows("/v1/rejected", _texts(host=host, since=since, until=until))

    def export(
        self,
        path: StrPath | BinaryIO,
        where: str | None = None,
        *,
        since: When = None,
        until: When = None,
        format: str = "parquet",
        progress: Callable[[int], object] | None = None,
    ) -> None:
        """Write the matching records as `parquet`, `csv` or `json`, in full or not at all.

        `path` may also be an open binary file. `progress` is told the size of each write.
        """
        params = _texts(where=where, since=since, until=until, format=format)
        opened = (
            output_file(Path(path)) if isinstance(path, (str, os.PathLike)) else nullcontext(path)
        )
        with opened as file, self._request("GET", "/v1/export", params) as reply:
            for chunk in reply.chunks:
                file.write(chunk)
                if progress:
                    progress(len(chunk))

    def fetch(self, metric: str, *, wait: float | None = None) -> dict[str, Any]:
        """The current value on every node: `metric`, `unit`, `sum`, `partial` and `nodes`.

        Raises `TryLaterError` if no node answers within `wait` seconds, by default 5.
        """
        return next(self._rows("/v1/fetch", _texts(metric=metric, wait=wait)))

    def watch(
        self,
        callback: Callable[[list[Item]], _T],
        *,
        metrics: str | Sequence[str] = (),
        interval: float = 2,
        where: str | None = None,
        since: When = None,
        timeout: float | None = None,
    ) -> _T:
        """Pass each list of `iter_watch` to `callback`, until it returns neither `None` nor 0."""
        watch = self.iter_watch(
            metrics=metrics, interval=interval, where=where, since=since, timeout=timeout
        )
        with closing(watch):
            while True:
                result = callback(next(watch))
                if not (result is None or (isinstance(result, (int, float)) and result == 0)):
                    return result

    def iter_watch(
        self,
        *,
        metrics: str | Sequence[str] = (),
        interval: float = 2,
        where: str | None = None,
        since: When = None,
        timeout: float | None = None,
    ) -> Generator[list[Item], None, None]:
        """Lists of matching `Record`s, a `Sample` of each metric every `interval`, and `Notice`s.

        An empty list follows `timeout` seconds of silence. A lost connection is resumed with no
        gap and no duplicate. Closing the iterator ends the watch.
        """
        if timeout is not None and not 0 <= timeout <= threading.TIMEOUT_MAX:
            raise UsageError("timeout must be a number of seconds, or None")
        params = _texts(where=where, since=since, metric=metrics or None, interval=interval)
        connect = partial(self._http.request, "GET", "/v1/watch", params, timeout=WATCH_TIMEOUT)
        return watch_items(connect, timeout)

    def _judged(self, path: str, params: Mapping[str, str]) -> Judged:
        with self._request("GET", path, params) as reply:
            if path == "/v1/findings" and JUDGED_HEADER not in reply.headers:
                raise PerflogError(f"{self.url} did not say what it judged; is it a perfstore?")
            rows = Judged.from_headers(reply.rows(), reply.headers)
        for doubt in rows.doubts():
            warnings.warn(doubt, UnjudgedWarning, stacklevel=3)
        return rows

    def _rows(
        self, path: str, params: Mapping[str, str], method: str = "GET"
    ) -> Iterator[dict[str, Any]]:
        with self._request(method, path, params) as reply:
            yield from reply.rows()

    @contextmanager
    def _request(self, method: str, path: str, params: Mapping[str, str]) -> Iterator[Reply]:
        """The one step that differs for a store in this process."""
        with self._http.request(method, path, params) as response:
            pass_on(response.headers)
            yield Reply(response.headers, self._http.chunks(response))


def _texts(**params: Any) -> dict[str, str]:
    """The parameters that are given, as the routes read them."""
    texts = {}
    for name, value in params.items():
        if name in ("since", "until") and value is not None:
            # The client reads times itself, so that `yesterday` is in its zone and not the store's.
            texts[name] = format_time(parse_when(value) if isinstance(value, str) else value)
        elif isinstance(value, timedelta):
            texts[name] = f"{value.total_seconds():f}s"
        elif isinstance(value, Iterable) and not isinstance(value, str):
            texts[name] = ",".join(value)
        elif value is not None:
            texts[name] = str(value)
    return texts
