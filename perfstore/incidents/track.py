"""A finding as the record keeps it, and how two sightings of one fault become one."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal

from perflog.internal.query.summary import Row
from perflog.internal.vitals.rules import KINDS as VITAL_KINDS
from perfstore.findings.history import HOUR, time_of
from perfstore.findings.model import Finding
from perfstore.incidents.usual import Usual

#: A fault that comes back within this time is the same fault.
RELAPSE_SECONDS = 2 * HOUR
#: For this long after its onset, the detector may still improve a finding's parameter and leads.
SETTLING = timedelta(hours=3)
#: The detector's second thoughts move an onset only if they differ by more than this.
_SAME_ONSET = timedelta(minutes=15)
#: A slowdown with no diagnosis warns once its steps times the logarithm of its ratio reach this:
#: 13 steps for twice as slow, and 9 for three times. A sparse one warns after this long at most.
_MIN_TOLL, _MAX_WAIT = 9, timedelta(hours=6)
SLOWNESS = ("slower", "drift")


@dataclass
class Track:
    """Times that are numbers are seconds since 1970, on the host's clock."""

    finding: Finding
    #: Who says when it ends: `recovery`, the host's coverage, or the judge that found it.
    source: Literal["detector", "silence", "judge"]
    #: The end of the records that it has been held against.
    seen: int
    #: The start of the last step in which it was plainly still there. For a vital sign, that is
    #: its last reading.
    wrong_at: int = 0
    #: A fault of the detector's has been seen in at least this many steps.
    wrong_steps: int = 0
    #: A slow timing's level from before the onset.
    usual: Usual | None = None
    #: The commands that a share of failures leaves out, because they often failed before.
    habitual: list[str] = field(default_factory=list)
    #: How long a recovery must last, once the fault has come back after a shorter one.
    hold_seconds: int = 0
    #: When someone accepted it. It is then shown as ended, though its judge may go on seeing it.
    accepted: int | None = None
    #: Whether later data has disproved it, or shown it to be a part of another.
    is_withdrawn: bool = False
    #: Its row in the record.
    number: int | None = None

    @property
    def shown(self) -> Finding:
        if self.accepted is None:
            return replace(self.finding, ended=None) if self.is_on_probation else self.finding
        return replace(self.finding, ended=max(time_of(self.accepted), self.finding.onset))

    @property
    def is_on_probation(self) -> bool:
        """Whether jobs have stopped failing, but did so before and failed again, so that it lasts.

        The detector's findings get this from `recovery`, and vital signs from their own rules.
        """
        finding = self.finding
        is_of_jobs = self.source == "judge" and finding.kind in ("failing", "slower")
        if not (is_of_jobs and self.hold_seconds and finding.ended):
            return False
        return self.seen - finding.ended.timestamp() < RELAPSE_SECONDS

    @property
    def may_pass(self) -> bool:
        """Whether it is a slowdown too mild and brief to wake anyone for.

        With no diagnosis there is little to do about one, and most are over within the hour.
        """
        finding = self.finding
        if finding.kind != "slower" or finding.diagnosis or finding.severity != "warning":
            return False
        toll = self.wrong_steps * math.log(finding.ratio or 1)
        return toll < _MIN_TOLL and self.reach - finding.onset < _MAX_WAIT

    @property
    def lasts(self) -> bool:
        return self.finding.lasting and self.accepted is None

    @property
    def reach(self) -> datetime:
        """Up to when it is known to have lasted."""
        return self.finding.ended or time_of(self.seen)

    def update(self, finding: Finding) -> None:
        """Take a later state of the finding, and keep the id and the earlier evidence."""
        old, evidence = self.finding, finding.evidence
        if old.evidence and evidence is not old.evidence:
            evidence = old.evidence.continued(evidence) if evidence else old.evidence
        self.finding = replace(finding, incident=old.incident, evidence=evidence)

    def withdraw(self) -> None:
        self.finding = replace(self.finding, ended=self.finding.ended or self.finding.onset)
        self.is_withdrawn = True

    def is_settling(self, now: datetime) -> bool:
        is_open_to_doubt = self.source == "detector" and self.finding.kind in ("slower", "failing")
        return is_open_to_doubt and self.lasts and timedelta() < now - self.finding.onset < SETTLING

    def absorb(self, new: Track) -> bool:
        """Take in another sighting, if it is of the same fault."""
        mine, theirs = self.finding, new.finding
        if self.source != new.source or self.is_withdrawn or self.accepted is not None:
            return False
        gap = max(theirs.onset - self.reach, mine.onset - new.reach).total_seconds()
        if gap > max(RELAPSE_SECONDS, self.hold_seconds):
            return False
        is_settling = self.is_settling(time_of(new.seen)) and new.seen >= self.seen
        if self.source == "detector":
            is_same = covers(mine, theirs) or (is_settling and covers(theirs, mine))
        else:
            is_same = mine.subject == theirs.subject
        if not is_same:
            return False
        onset = min(mine.onset, theirs.onset)
        if is_settling and gap < 0:
            self.become(new)
            onset = mine.onset if abs(mine.onset - theirs.onset) <= _SAME_ONSET else theirs.onset
        elif (new.reach, theirs.lasting) > (self.reach, mine.lasting):
            # The fault has come back, or goes on for longer than was known.
            self.become(new)
            self.hold_seconds = max(self.hold_seconds, int(2 * gap))
        elif theirs.onset < mine.onset - SETTLING:
            # Older records have come, with the true level from before the fault.
            self.usual, self.habitual = new.usual, new.habitual
            self.finding = replace(mine, before=theirs.before, moved_with=theirs.moved_with)
            self.finding = replace(self.finding, evidence=theirs.evidence)
        else:
            onset = mine.onset
        self.finding = replace(self.finding, onset=onset)
        return True

    def become(self, new: Track) -> None:
        """Take all that another track knows, and keep this one's place in the record."""
        self.finding = replace(new.finding, incident=self.finding.incident)
        self.seen, self.wrong_at = new.seen, new.wrong_at
        self.wrong_steps = max(self.wrong_steps, new.wrong_steps)
        self.usual, self.habitual = new.usual, new.habitual

    def as_json(self) -> Row:
        """All but the evidence and the number."""
        fields = {name: value for name, value in vars(self).items() if name != "number"}
        finding = {**self.finding.as_row(), "rate": self.finding.rate}
        return {**fields, "finding": finding, "usual": self.usual and asdict(self.usual)}

    @classmethod
    def from_json(cls, fields: Row, number: int) -> Track:
        usual = fields["usual"] and Usual(**fields["usual"])
        finding = Finding.from_row(fields["finding"])
        return cls(**{**fields, "finding": finding, "usual": usual, "number": number})


def is_outage(finding: Finding) -> bool:
    """Whether it is a critical vital sign, such as a dead A-REX. That is never a usual level."""
    return finding.kind in VITAL_KINDS and finding.lasting and finding.severity == "critical"


def covers(wide: Finding, narrow: Finding) -> bool:
    """Whether `narrow` is the same kind of trouble in the same records as `wide`, or in some."""
    if wide.metric == "jobturnaround":  # A failing node is no part of "most jobs fail".
        return wide.subject == narrow.subject
    is_alike = wide.kind == narrow.kind or (wide.kind in SLOWNESS and narrow.kind in SLOWNESS)
    return (
        is_alike
        and (wide.system, wide.metric) == (narrow.system, narrow.metric)
        and wide.params.items() <= narrow.params.items()
    )
