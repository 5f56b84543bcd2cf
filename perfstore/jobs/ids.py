"""A job's id, from what a person pastes."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote

from perflog.internal.errors import UsageError

MAX_LENGTH = 2000

# A URL may stand within a sentence, in brackets, or in a line that arcsub or arcstat printed.
_AFTER_THE_SCHEME = (
    r"(?:[^/@\s]*@)?(?P<host>[\w.-]*)[^/\s]*(?P<path>/+[^/\s][^\s?#\"'`<>()\[\]{}|]*)"
)
_URL = re.compile(f"[a-z]+://{_AFTER_THE_SCHEME}", re.I)
_BARE_URL = re.compile(rf"(?<![\w.-])(?=[\w/]){_AFTER_THE_SCHEME}")
#: What prose puts round an id. No id of ARC's or of a batch system's starts or ends with these.
_PUNCTUATION = " /.,;:!?…*\"'`<>(){}“”‘’«»"
#: The steps of a URL's path that can come before the id, as in /arex/rest/1.0/jobs/ID/session.
_BEFORE_THE_ID = re.compile(r"/(?:[^/]*/rest/[^/]+/jobs|jobs(?:/info)?|arex)/+([^/]+)")


class Wanted(NamedTuple):
    #: The text as it was given, which a monitored job may have as its id, and the id within it.
    ids: tuple[str, ...]
    #: The host in the job's URL. It may be an alias, so it only decides between several jobs.
    host: str | None = None


def parse_id(text: str) -> Wanted:
    """Read ARC's id for a job, the job's URL in any of its forms, or the batch system's id."""
    text = text.strip()
    if not text:
        raise UsageError("give a job's id: ARC's, the job's URL, or the batch system's")
    if len(text) > MAX_LENGTH:
        raise UsageError(f"a job's id has at most {MAX_LENGTH} characters")
    url = _URL.search(text) or _BARE_URL.search(text.strip(_PUNCTUATION))
    if not url:
        bare = text.strip(_PUNCTUATION)
        # PBS writes a task of an array as 123[4], so only a pair round the whole id is prose.
        is_bracketed = bare.startswith("[") and bare.endswith("]")
        return Wanted(_distinct(text, bare[1:-1].strip() if is_bracketed else bare))
    path = url["path"].rstrip(_PUNCTUATION)
    known = _BEFORE_THE_ID.match(path)
    last = known[1] if known else path.rpartition("/")[2]
    return Wanted(_distinct(text, unquote(last)), url["host"].lower().removesuffix("."))


def cluster_of(batch_id: str) -> str | None:
    """`123` for `123`, `123.0` or `123.server`, since HTCondor and PBS each have two spellings."""
    match = re.fullmatch(r"([0-9]+)(?:\.0|\.[A-Za-z][\w.-]*)?", batch_id)
    return match[1] if match else None


def _distinct(*texts: str) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys(texts)))
