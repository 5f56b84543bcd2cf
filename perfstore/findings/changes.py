"""What was changed on a host, and when."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from perfstore.findings.history import History

#: Those that say the most come first.
KINDS = ("upgrade", "config", "reboot", "restart")


class Change(NamedTuple):
    #: The step in which it happened. `History.time` gives its time.
    step: int
    #: `upgrade`, `config` (an edit of arc.conf), `reboot`, or `restart` (of A-REX).
    kind: str
    #: An upgrade's old and new version, or the options that were edited, as `[arex] maxjobs`.
    names: tuple[str, ...] = ()


def changes(history: History) -> list[Change]:
    """In order of time. Within a step, what says the most comes first."""
    options: dict[tuple[int, str], set[str]] = defaultdict(set)
    for series in history.named("hostchange"):
        if series.system == "sysinfo" and (kind := series.params.get("kind", "")) in KINDS[1:]:
            for step in series.at.tolist():
                options[step, kind].update(filter(None, [series.params.get("scope")]))
    found = [Change(*key, tuple(sorted(names))) for key, names in options.items()]
    found += (Change(step, "upgrade", (old, new)) for step, old, new in history.upgrades)
    return sorted(found, key=lambda change: (change.step, KINDS.index(change.kind)))
