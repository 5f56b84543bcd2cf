"""Findings, with the header that tells "nothing slowed" from "could not tell"."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from perfstore.client._warnings import fitting

JUDGED_HEADER = "Perflog-Judged"


class Judged(list[dict[str, Any]]):
    """A list of rows that also knows which hosts it speaks for."""

    def __init__(
        self,
        rows: Iterable[dict[str, Any]] = (),
        judged: int = 0,
        unjudged: int = 0,
        reasons: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(rows)
        #: How many hosts were judged in full, and how many could not be.
        self.judged, self.unjudged = judged, unjudged
        #: Why not, by host. It may hold only the first few dozen.
        self.reasons = dict(reasons or {})

    @classmethod
    def from_headers(cls, rows: Iterable[dict[str, Any]], headers: Mapping[str, str]) -> Judged:
        if JUDGED_HEADER not in headers:  # A comparison of hosts judges none of them.
            return cls(rows, judged=1)
        fields = json.loads(headers[JUDGED_HEADER])
        return cls(rows, fields["judged"], fields["unjudged"], fields["reasons"])

    def headers(self) -> dict[str, str]:
        reasons = dict(fitting(self.reasons.items()))
        fields = {"judged": self.judged, "unjudged": self.unjudged, "reasons": reasons}
        return {JUDGED_HEADER: json.dumps(fields)}

    def doubts(self) -> list[str]:
        """A sentence for each host that could not be judged."""
        if not self.judged and not self.unjudged:
            return ["could not tell, because no host that you may see and asked about has records"]
        told = [f"could not tell for {host}, because {why}" for host, why in self.reasons.items()]
        rest = self.unjudged - len(told)
        return [*told, f"could not tell for {rest:,} more; ask for each by name"] if rest else told
