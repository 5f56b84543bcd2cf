"""The `Index` protocol, over one index for each month and one that lists whole segments."""

from __future__ import annotations

from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import chain, groupby, islice

import numpy as np

from perflog.internal.query.filter import Comparison, resolve_name
from perflog.internal.query.glob import glob_matcher
from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record
from perfstore import cancelling
from perfstore.index import Decoded, Extent, Indexed, IndexUnavailableError, Selection
from perfstore.index.columns import END_SLACK_MICROS, Columns
from perfstore.index.opensearch import documents, query
from perfstore.index.opensearch.client import ClusterClient
from perfstore.index.opensearch.cluster import SearchCluster
from perfstore.index.opensearch.documents import Json
from perfstore.index.statistics import SCALE, summary_row

#: The format is in the indices' names, so that a new one starts afresh from the archive.
FORMAT = 1

PAGE = 5000
GROUPS_PAGE = 500

_PAGE_CHARACTERS = 8 << 20
_IN_ORDER: list[Json] = [{"time": "asc"}, {"segment": "asc"}, {"place": "asc"}]
_LAST_FIRST: list[Json] = [{"time": "desc"}, {"segment": "desc"}, {"place": "desc"}]


class OpenSearchIndex:
    """`name` tells this archive's indices from those of others. Opening does not connect."""

    def __init__(self, cluster: SearchCluster, name: str) -> None:
        self._client = ClusterClient(cluster)
        self._stopping = cancelling.Cancellation()
        self._prefix = f"perflog-{name}-v{FORMAT}"
        self._segments = f"{self._prefix}-segments"
        # A search of a missing index fails, but a search of a pattern that matches none does not.
        self._all_segments = f"{self._segments}*"
        self._all_records = f"{self._prefix}-records-*"

    def add(self, segments: Sequence[Decoded]) -> None:
        ids = {"ids": [str(segment.sequence) for segment in segments]}
        entries = self._client.request("POST", f"/{self._segments}/_mget", ids)["docs"]
        known = {
            int(each["_id"]): each["_source"]["digest"] for each in entries if each.get("found")
        }
        new = [segment for segment in segments if known.get(segment.sequence) != segment.digest]
        self.remove([segment.sequence for segment in new if segment.sequence in known])
        filled = (segment for segment in new if segment.batch.records)
        for month, some in groupby(filled, lambda segment: self._month(segment.sequence)):
            self._create(month, documents.RECORDS)
            each = (documents.documents(sequence, batch) for sequence, _, batch in some)
            self._client.bulk(month, chain.from_iterable(each))
            self._client.request("POST", f"/{month}/_refresh")
        if not all("found" in entry for entry in entries):
            self._create(self._segments, documents.SEGMENTS)
        # The entries are written last, so that a segment that is listed is whole.
        self._client.bulk(self._segments, map(documents.entry, new))

    def generation(self) -> str:
        self._create(self._segments, documents.SEGMENTS)
        return str(self._client.request("GET", f"/{self._segments}/_settings/index.uuid"))

    def segments(self, first: int = 0, last: int | None = None) -> Iterator[Indexed]:
        self._client.request("POST", f"/{self._all_segments}/_refresh")
        within = {"range": {"sequence": {"gte": first, "lte": last}}}
        for source in self._hits(self._all_segments, within, [{"sequence": "asc"}], PAGE):
            yield Indexed(**source)

    def tally(self) -> Extent:
        self._client.request("POST", f"/{self._all_segments}/_refresh")
        body = {"size": 0, "aggs": {"all": {"stats": {"field": "sequence"}}}}
        found = self._search(self._all_segments, body).get("aggregations", {}).get("all", {})
        return Extent._make(int(found.get(name) or 0) for name in ("count", "max"))

    def recount(self) -> Iterator[tuple[int, int]]:
        sources = [{"segment": {"terms": {"field": "segment"}}}]
        for bucket in self._buckets({"match_all": {}}, {"composite": {"sources": sources}}, PAGE):
            yield bucket["key"]["segment"], bucket["doc_count"]

    def remove(self, sequences: Collection[int]) -> None:
        ordered = sorted(sequences)
        for start in range(0, len(ordered), PAGE):
            some = ordered[start : start + PAGE]
            # The entries go last, so that after a failure the next attempt still finds them.
            for index, field in ((self._all_records, "segment"), (self._all_segments, "sequence")):
                self._client.request("POST", f"/{index}/_refresh")
                self._client.request(
                    "POST",
                    f"/{index}/_delete_by_query",
                    {"query": {"terms": {field: some}}},
                    refresh="true",
                    conflicts="proceed",
                )
        # A past month's index can be deleted safely, since no upload is written to it.
        present = self._month(int(datetime.now(UTC).timestamp() * 1000) - 86_400_000)
        for month in {self._month(sequence) for sequence in ordered}:
            if month < present and not self._client.request("GET", f"/{month}*/_count")["count"]:
                self._client.request("DELETE", f"/{month}", accept=[404])

    def clear(self) -> None:
        # Each is deleted by name, since a cluster may forbid deleting by pattern.
        # In reverse order, the list of segments goes first.
        names = self._client.request("GET", f"/{self._prefix}-*/_settings/index.uuid")
        for name in sorted(names, reverse=True):
            self._client.request("DELETE", f"/{name}", accept=[404])

    def records(
        self, selection: Selection, *, slowest: bool = False, limit: int | None = None
    ) -> Generator[Record, None, None]:
        order = [{"value": "desc"}, *_IN_ORDER] if slowest else _IN_ORDER
        yield from self._records(self._query(selection), order, limit)

    def columns(self, selection: Selection, limit: int, ends: Selection | None = None) -> Columns:
        ended = {
            (end.host, end.params["jobid"]): end.time + timedelta(microseconds=END_SLACK_MICROS)
            for end in (self.records(ends) if ends else ())
            if "jobid" in end.params
        }
        unended = (
            record
            for record in self._records(
                self._query(selection), _LAST_FIRST, None if ends else limit
            )
            if not (end := ended.get((record.host, record.params.get("jobid", ""))))
            or record.time > end
        )
        latest = Columns.of(islice(unended, limit))
        return latest.take(np.arange(len(latest))[::-1])

    def summary(
        self, selection: Selection, by: Sequence[str], step: timedelta | None
    ) -> Generator[Row, None, None]:
        selected, names = self._query(selection), [resolve_name(name) for name in by]
        size = self._page_size(selected, GROUPS_PAGE)
        for bucket in self._buckets(selected, query.groups(by, step), size):
            keys = [bucket["key"][str(number)] for number in range(len(bucket["key"]))]
            keys[: len(by)] = [self._text(*name, key) for name, key in zip(names, keys)]
            # A figure that overflows comes as the text `Infinity` or `NaN`, or as null.
            total, most = (float(bucket["stats"][name]) for name in ("sum", "max"))
            values = [each["value"] for each in bucket["percentiles"]["values"]]
            percentiles = [float("nan" if value is None else value) for value in values]
            yield summary_row(by, step, keys, bucket["doc_count"], total * SCALE, percentiles, most)

    def interrupt(self) -> None:
        self._stopping.cancel()

    def close(self) -> None:
        self._client.close()

    def _month(self, sequence: int) -> str:
        """The index for a segment. Its sequence number is when it arrived, in milliseconds.

        Going by a record's own time would let one host make thousands of indices.
        """
        return f"{self._prefix}-records-{datetime.fromtimestamp(sequence // 1000, UTC):%Y.%m}"

    def _create(self, index: str, mapping: Json) -> None:
        """Create `index` if it is missing. A write would create it too, but with no mapping."""
        if self._client.request("GET", f"/{index}*/_settings/index.uuid"):
            return
        definition = {"settings": documents.SETTINGS, "mappings": mapping}
        error = self._client.request("PUT", f"/{index}", definition, accept=[400]).get("error")
        if error and error["type"] != "resource_already_exists_exception":
            raise IndexUnavailableError(f"OpenSearch cannot create {index}: {error['reason']}")

    def _query(self, selection: Selection) -> Json:
        scope = query.query(replace(selection, where=None).as_filter(), lambda _: ())

        @cache
        def cut_matches(glob: Comparison) -> list[str]:
            fits = glob_matcher(str(glob.operand))
            cut = query.all_of(scope, query.is_cut(glob.name, glob.is_param))
            texts = (_text_of(each, glob.name, glob.is_param) for each in self._records(cut))
            return list({documents.digest(text) for text in texts if fits(text)})

        return query.query(selection.as_filter(), cut_matches)

    def _text(self, name: str, is_param: bool, key: str | None) -> str | None:
        """The text that a group's key stands for."""
        text = key.partition("=")[2] if key and is_param else key or None
        if text is not None and len(text) > documents.CUT:
            cut = query.is_cut(name, is_param, text[documents.CUT :])
            for record in self._records(cut, limit=1):
                return _text_of(record, name, is_param)
        return text

    def _records(
        self, selected: Json, order: list[Json] = _IN_ORDER, limit: int | None = None
    ) -> Iterator[Record]:
        size = self._page_size(selected, PAGE)
        return map(documents.record_of, self._hits(self._all_records, selected, order, size, limit))

    def _page_size(self, selected: Json, most: int) -> int:
        """How many results to ask for at a time: fewer if some of the records are long."""
        long = query.all_of(selected, {"range": {"size": {"gt": _PAGE_CHARACTERS // most}}})
        body = {"size": 0, "query": long, "aggs": {"longest": {"max": {"field": "size"}}}}
        found = self._search(self._all_records, body).get("aggregations", {})
        longest = found.get("longest", {}).get("value")
        return max(1, int(_PAGE_CHARACTERS // longest)) if longest else most

    def _hits(
        self, index: str, selected: Json, order: list[Json], size: int, limit: int | None = None
    ) -> Iterator[Json]:
        """`order` is total, so paging after the last hit neither repeats nor skips one."""
        body = {"query": selected, "sort": order, "size": size}
        while limit is None or limit > 0:
            if limit is not None:
                body["size"] = min(size, limit)
                limit -= size
            reply = self._search(index, body)
            hits = reply.get("hits", {}).get("hits", [])
            yield from (hit["_source"] for hit in hits)
            if len(hits) < size:
                return
            body["search_after"] = hits[-1]["sort"]

    def _buckets(self, selected: Json, aggregation: Json, size: int) -> Iterator[Json]:
        page = aggregation["composite"]
        page["size"] = size
        while True:
            body = {"size": 0, "query": selected, "aggs": {"groups": aggregation}}
            found = self._search(self._all_records, body).get("aggregations", {}).get("groups", {})
            yield from found.get("buckets", ())
            if len(found.get("buckets", ())) < size:
                return
            page["after"] = found["after_key"]

    def _search(self, index: str, body: Json) -> Json:
        self._stopping.check()
        cancelling.check()
        return self._client.request(
            "POST",
            f"/{index}/_search",
            {**body, "track_total_hits": False},
            allow_partial_search_results="false",
            filter_path="timed_out,_shards,hits.hits._source,hits.hits.sort,aggregations",
        )


def _text_of(record: Record, name: str, is_param: bool) -> str:
    return record.params[name] if is_param else str(getattr(record, name))
