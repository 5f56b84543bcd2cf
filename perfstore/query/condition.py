"""What a reader should know about how whole the store's answers are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from perflog.internal.words import in_short, plural
from perfstore.rollups import MAX_SERIES

_MAX_NAMED = 5


class Condition(NamedTuple):
    #: The share of the roll-ups that is built, from 0 to 1, or `None` once they are whole.
    building: float | None
    #: For each host, the records in damaged segments, which answers lack.
    left_out: dict[str, int]
    #: For each host, the records that were past the limit of series.
    crowded: dict[str, int]
    #: Whether a pack is missing or damaged, so that no one can tell whose records are lacking.
    is_archive_partial: bool = False
    #: Whether the roll-ups are behind because they cannot be read or written.
    have_rollups_failed: bool = False

    def notes(self) -> list[str]:
        """A sentence for each thing that is amiss."""
        notes = []
        if self.is_archive_partial:
            notes.append(
                "Part of the archive is missing or damaged, so answers may lack records."
                " `perfstore verify` names the packs."
            )
        if self.left_out:
            notes.append(
                f"Answers leave out {_records(self.left_out)}, in segments that are damaged or"
                " cannot be indexed. The log and `perfstore verify` say more."
            )
        if self.crowded:
            notes.append(
                f"Pages and findings leave out, or do not split by parameters,"
                f" {_records(self.crowded)}: a host may have at most {MAX_SERIES:,} series."
                " `perfstore summary` still counts them."
            )
        if self.building is not None:
            state = f"is building its roll-ups ({int(self.building * 100)} % done)"
            if self.have_rollups_failed:
                state = "cannot use its roll-ups, and its log says why"
            notes.append(
                f"The store {state}. Meanwhile, answers are slower, and come from the raw records"
                " that it still keeps."
            )
        return notes


def _records(counts: Mapping[str, int]) -> str:
    return f"{plural(sum(counts.values()), 'record')} of {in_short(sorted(counts), _MAX_NAMED)}"
