"""What may be recorded of the text in a job's files.

The job's owner writes much of that text. Each function here returns one name of a narrow form, or
nothing, so that no DN, path or sentence gets into a record.
"""

from __future__ import annotations

import re

_HOST = r"(?:[a-z0-9][a-z0-9_-]{0,62}\.){0,9}[a-z0-9][a-z0-9_-]{0,62}"
_FLAGS = re.ASCII | re.IGNORECASE
# ARC allows options after the port, as in `https://user@host:443;threads=2/path`.
_URL = re.compile(
    rf"(?!file:|link:)[a-z][a-z0-9+]*://(?:[^\s/@;?#]*@)?({_HOST}|\[[0-9a-f:.]{{2,45}}\])\.?"
    r"(?::[0-9]{1,5})?(?:[/?#;]|:?\s|:?\Z)",
    _FLAGS,
)
# HTCondor puts the slot before the node.
_NODE = re.compile(rf"(?:slot[0-9_]+@)?({_HOST})", _FLAGS)
_WORD = re.compile(r"\w[\w.@\[\]-]{0,127}", _FLAGS)


def storage_of(url: str) -> str:
    """The host of the URL that `url` starts with, without user, port or path."""
    return found[1].lower() if (found := _URL.match(url)) else ""


def node_of(nodenames: str) -> str:
    """The first of the nodes that ARC lists with colons between them."""
    nodes = [_NODE.fullmatch(name.strip()) for name in nodenames.split(":")]
    return nodes[0][1].lower() if nodes[0] and all(nodes) else ""


def word_of(text: str) -> str:
    """`text` if it can be the name of a queue or a VO, or a batch system's id."""
    return text if _WORD.fullmatch(text) else ""
