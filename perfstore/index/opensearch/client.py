"""Requests to the cluster, with retries while it is busy, and its errors translated."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Collection, Iterable, Iterator, Mapping

import opensearchpy
import urllib3

from perflog.internal.errors import PerflogError, UsageError
from perflog.internal.net.pauses import pause_after
from perfstore.batching import batches
from perfstore.index import IndexUnavailableError
from perfstore.index.opensearch.cluster import SearchCluster
from perfstore.index.opensearch.documents import Json

#: An upload waits while a busy cluster is tried again, so the pauses add up to little.
FIRST_PAUSE_SECONDS, _RETRIES = 0.125, 6

_BULK_SIZE = 4 << 20
_TOO_LARGE, _BUSY = 413, 429
_TOO_COMPLEX = {
    "too_complex_to_determinize_exception",
    "too_many_clauses",
    "too_many_nested_clauses",
}


class _TooLargeError(IndexUnavailableError):
    pass


class ClusterClient:
    def __init__(self, cluster: SearchCluster) -> None:
        # The library would log a traceback for each failure that is reported here in one line.
        logging.getLogger("opensearch").setLevel(logging.ERROR)
        self._name = f"OpenSearch at {cluster.url}"
        login = ":".join(cluster.login) if cluster.login else None
        self._connection = opensearchpy.Urllib3HttpConnection(
            cluster.host,
            cluster.port,
            url_prefix=cluster.path,
            use_ssl=cluster.tls is not None,
            ssl_context=cluster.tls,
            headers=urllib3.make_headers(basic_auth=login, basic_auth_encoding="utf-8"),
            timeout=urllib3.Timeout(connect=5, read=120),
            pool_maxsize=16,
        )

    def close(self) -> None:
        self._connection.close()

    def request(
        self,
        method: str,
        path: str,
        body: Json | bytes | None = None,
        *,
        accept: Collection[int] = (),
        **options: str,
    ) -> Json:
        """The cluster's reply. An error status raises, unless it is in `accept`."""
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        tries = self._tries()
        while True:
            is_last = next(tries)
            try:
                _, _, text = self._connection.perform_request(
                    method, path, options, content, ignore=accept
                )
            except opensearchpy.TransportError as error:
                if error.status_code != _BUSY or is_last:
                    raise self._translate(error) from error
            else:
                return self._complete_reply(text)

    def bulk(self, index: str, documents: Iterable[tuple[str, Json]]) -> None:
        """Write each document under its id, which needs no escaping.

        opensearch-py's `streaming_bulk` would not notice a reply that lacks some documents, and
        cannot halve a request that a proxy finds too large.
        """
        encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
        lines = (f'{{"index":{{"_id":"{name}"}}}}\n{encode(each)}\n' for name, each in documents)
        for actions in batches(map(str.encode, lines), len, _BULK_SIZE):
            self._send(index, actions)

    def _send(self, index: str, actions: list[bytes]) -> None:
        """A bulk request succeeds as a whole even when some of its documents fail."""
        for is_last in self._tries():
            try:
                reply = self.request(
                    "POST",
                    f"/{index}/_bulk",
                    b"".join(actions),
                    filter_path="items.*.status,items.*.error",
                )
            except _TooLargeError:
                if len(actions) == 1:
                    raise
                self._send(index, actions[::2])
                return self._send(index, actions[1::2])
            results = [item["index"] for item in reply.get("items", ())]
            if len(results) != len(actions):
                raise IndexUnavailableError(f"{self._name} did not answer for every record")
            failures = [result for result in results if "error" in result]
            if not failures:
                return None
            worst = min(failures, key=lambda failure: failure["status"])
            message = f"{self._name} refused {len(failures)} records: {_reason(worst)}"
            if worst["status"] == 400 and "pars" in str(worst["error"].get("type")):
                raise PerflogError(message)  # Trying later will not help.
            if is_last or worst["status"] < _BUSY:
                raise IndexUnavailableError(message)
            actions = [action for action, result in zip(actions, results) if "error" in result]
        return None

    def _tries(self) -> Iterator[bool]:
        """Yield whether each try is the last, and pause between tries."""
        for failures in range(_RETRIES):
            yield False
            time.sleep(pause_after(failures, FIRST_PAUSE_SECONDS))
        yield True

    def _complete_reply(self, text: str) -> Json:
        try:
            reply: Json = json.loads(text or "{}")
            failures = reply.get("failures") or reply.get("_shards", {}).get("failures")
        except (ValueError, AttributeError):
            raise IndexUnavailableError(f"{self._name} does not answer as OpenSearch") from None
        if failures or reply.get("timed_out"):
            cause = str(failures[0])[:300] if failures else "it timed out"
            raise IndexUnavailableError(f"{self._name} did only a part of the work: {cause}")
        return reply

    def _translate(self, error: opensearchpy.TransportError) -> PerflogError:
        status = error.status_code
        if isinstance(error, opensearchpy.SSLError):
            return IndexUnavailableError(
                f"TLS with {self._name} failed: {error.error}: check PERFSTORE_OPENSEARCH_CA"
            )
        if isinstance(error, opensearchpy.ConnectionError):
            cause = getattr(error.info, "__cause__", None) or error.error
            return IndexUnavailableError(f"{self._name} cannot be reached: {cause}")
        message = f"{self._name} answered {status}: {_reason(error.info) or error.error!s:.300}"
        if status in (401, 403):
            remedy = "check PERFSTORE_OPENSEARCH_USER, its password and its rights"
            return IndexUnavailableError(f"{message}: {remedy}")
        if _is_too_complex(error.info) and status != _BUSY:
            return UsageError("the filter is too complex for OpenSearch: use fewer terms or *")
        return (_TooLargeError if status == _TOO_LARGE else IndexUnavailableError)(message)


def _is_too_complex(reply: object) -> bool:
    """Whether any of a reply's nested errors says so. Lucene has no type for too long a glob."""
    if not isinstance(reply, dict):
        return isinstance(reply, list) and any(map(_is_too_complex, reply))
    is_too_long = str(reply.get("reason")).startswith("input automaton is too large")
    return (
        is_too_long or str(reply.get("type")) in _TOO_COMPLEX or _is_too_complex([*reply.values()])
    )


def _reason(reply: object) -> str:
    error = reply.get("error") if isinstance(reply, Mapping) else None
    if not isinstance(error, Mapping):
        return ""
    error = (error.get("root_cause") or [error])[0]
    return str(error.get("reason") or error.get("type"))[:300]
