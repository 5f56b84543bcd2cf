"""A job's id, from what a person pastes."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote

from perflog.internal.errors import UsageError

MAX_LENGTH = 2000

# A URL may stand within a line that arcsub or arcstat printed.
_URL = re.compile(r"[a-z]+://(?:[^/@\s]*@)?(?P<host>[^/:\s]*)[^/\s]*(?P<path>/[^\s?#\"'<>]*)", re.I)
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
    url = _URL.search(text)
    if not url:
        return Wanted(_distinct(text, text.strip("\"'/")))
    known = _BEFORE_THE_ID.match(url["path"])
    last = known[1] if known else url["path"].rstrip("/").rpartition("/")[2]
    return Wanted(_distinct(text, unquote(last)), url["host"].lower())


def cluster_of(batch_id: str) -> str | None:
    """`123` for `123`, `123.0` or `123.server`, since HTCondor and PBS each have two spellings."""
    match = re.fullmatch(r"([0-9]+)(?:\.0|\.[A-Za-z][\w.-]*)?", batch_id)
    return match[1] if match else None


def _distinct(*texts: str) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys(texts)))
