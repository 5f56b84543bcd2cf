"""Filters and summaries in OpenSearch's query language."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

from perflog.internal.query.filter import And, Comparison, Filter, Not, resolve_name
from perflog.internal.records.units import Quantity
from perfstore.decoding.rows import to_micros
from perfstore.index.opensearch.documents import Json, label, sortable
from perfstore.index.statistics import SHARES

#: Gives the digests of the over-long texts that match a glob. The cluster has only their starts.
CutMatches = Callable[[Comparison], Sequence[str]]

#: The t-digest's setting. A higher one gives closer percentiles, and takes more memory.
COMPRESSION = 500

_BOUNDS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
_MAX_TERMS = 65536

# A missing parameter gives the empty text, which sorts before every pair.
_PAIR_SCRIPT = """
    for (String pair : doc['pairs']) { if (pair.startsWith(params.label)) { return pair; } }
    return '';"""
_STEP_SCRIPT = "long step = params.step; return doc['time'].value / step * step;"


def query(where: Filter, cut_matches: CutMatches) -> Json:
    if isinstance(where, Comparison):
        return _glob(where, cut_matches(where)) if where.operator == "~" else _comparison(where)
    if isinstance(where, Not):
        return {"bool": {"must_not": [query(where.term, cut_matches)]}}
    terms = [query(term, cut_matches) for term in where.terms]
    return all_of(*terms) if isinstance(where, And) else _any_of(terms)


def all_of(*queries: Json) -> Json:
    return {"bool": {"filter": list(queries)}}


def is_cut(name: str, is_param: bool, digest: str = "") -> Json:
    return {"term": {"cut": label(name, is_param) + digest}}


def groups(by: Sequence[str], step: timedelta | None) -> Json:
    """The aggregation of a summary. Its sources are numbered in the order of a row's keys."""
    sources: list[Json] = []
    for name, is_param in map(resolve_name, by):
        script = {"source": _PAIR_SCRIPT, "params": {"label": label(name, is_param)}}
        sources.append({"script": script} if is_param else {"field": name, "missing_bucket": True})
    if step:
        script = {"source": _STEP_SCRIPT, "params": {"step": step // timedelta(microseconds=1)}}
        sources.append({"script": script, "value_type": "long"})
    sources.append({"field": "unit"})
    numbered = [{str(number): {"terms": source}} for number, source in enumerate(sources)]
    return {
        "composite": {"sources": numbered},
        "aggs": {
            "stats": {"stats": {"field": "value"}},
            "percentiles": {
                "percentiles": {
                    "field": "value",
                    "percents": [100 * share for share in SHARES],
                    "keyed": False,
                    "tdigest": {"compression": COMPRESSION},
                }
            },
        },
    }


def _any_of(queries: Iterable[Json]) -> Json:
    should = list(queries)
    return {"bool": {"should": should, "minimum_should_match": 1}} if should else {"match_none": {}}


def _comparison(where: Comparison) -> Json:
    name, operator, operand = where.name, where.operator, where.operand
    start = label(name, where.is_param)
    present = {"term": {"keys": start}} if where.is_param else {"exists": {"field": name}}
    scope = []
    if isinstance(operand, datetime):
        test = _compare("time", operator, to_micros(operand))
    elif isinstance(operand, str) and where.is_param:
        test = _compare("pairs", operator, start + operand, start)
    elif isinstance(operand, str):
        test = _compare(name, operator, operand)
    elif (name, where.is_param) == ("value", False):
        test = _compare("value", operator, operand.value + 0.0)
        scope = _unit(operand)
    else:
        test = _compare("numbers", operator, start + sortable(operand.value), start)
    if operator == "!=":
        return {"bool": {"filter": scope or [present], "must_not": [test]}}
    return all_of(test, *scope) if scope else test


def _unit(quantity: Quantity) -> list[Json]:
    return [] if quantity.unit is None else [{"term": {"unit": quantity.unit}}]


def _compare(field: str, operator: str, operand: object, start: str = "") -> Json:
    """For `!=`, the test of `=`. A range stays among the terms that begin with `start`."""
    if operator not in _BOUNDS:
        return {"term": {field: operand}}
    bounds = {_BOUNDS[operator]: operand}
    if start:
        # A label ends in `=`, and `>` comes next.
        bounds.update({"gte": start} if operator[0] == "<" else {"lt": f"{start[:-1]}>"})
    return {"range": {field: bounds}}


def _glob(where: Comparison, digests: Sequence[str]) -> Json:
    start = label(where.name, where.is_param)
    field, pattern = where.name, str(where.operand).replace("\\", "\\\\")
    if where.is_param:
        field, pattern = "pairs", re.sub(r"[*?\\]", r"\\\g<0>", start) + pattern
    uncut = {
        "filter": [{"wildcard": {field: {"value": pattern}}}],
        "must_not": [is_cut(where.name, where.is_param)],
    }
    cut = (
        {"terms": {"cut": [start + digest for digest in digests[first : first + _MAX_TERMS]]}}
        for first in range(0, len(digests), _MAX_TERMS)
    )
    return _any_of([{"bool": uncut}, *cut])
