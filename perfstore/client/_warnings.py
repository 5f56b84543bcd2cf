"""What an answer's headers say beside its rows: written by the store, and read by the client."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

#: Likely slips in the query.
HINTS_HEADER = "Perflog-Hints"
#: The state of the store, where that bears on the answer.
WARNINGS_HEADER = "Perflog-Warnings"
#: How many records the answer may lack, because their segments are damaged; or `unknown`.
LEFT_OUT_HEADER = "Perflog-Left-Out"

# Many HTTP clients refuse a header of 8 KiB.
_MAX_HEADER = 4000
_MAX_SENTENCE = 300


class StoreWarning(UserWarning):
    """Something that the store said about an answer that it did give."""


class IncompleteWarning(StoreWarning):
    """The answer may lack records, because a part of the store's archive is damaged."""


class HintWarning(StoreWarning):
    """A likely slip in the query. Commands find those by themselves."""


class UnjudgedWarning(StoreWarning):
    """A host could not be judged, so its having no finding means nothing."""


def sentences_header(name: str, sentences: Iterable[str]) -> dict[str, str]:
    """A header with a JSON list of as many sentences as fit, or no header if there are none."""
    kept = fitting(sentence[:_MAX_SENTENCE] for sentence in sentences)
    return {name: json.dumps(kept)} if kept else {}


def fitting(items: Iterable[Any]) -> list[Any]:
    """The first of `items`, as many as fit in a header as JSON."""
    kept, room = [], _MAX_HEADER
    for item in items:
        room -= len(json.dumps(item)) + 2
        if room < 0:
            break
        kept.append(item)
    return kept


def pass_on(headers: Mapping[str, str]) -> None:
    """Issue a Python warning for each sentence in an answer's headers."""
    kind = IncompleteWarning if LEFT_OUT_HEADER in headers else StoreWarning
    for name, category in ((WARNINGS_HEADER, kind), (HINTS_HEADER, HintWarning)):
        with suppress(ValueError, TypeError):
            for sentence in json.loads(headers.get(name, "[]")):
                warnings.warn(str(sentence), category, stacklevel=2)
