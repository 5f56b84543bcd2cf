"""Keeps one host's tracks in step with what the judges find and what people decide."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta

from perflog.internal.diagnoses.table import Severity
from perfstore.findings.causes import causes, is_only_backlog
from perfstore.findings.coverage import Coverage
from perfstore.findings.detector import JUDGES, detect
from perfstore.findings.diagnosis import diagnose
from perfstore.findings.history import History, time_of
from perfstore.findings.model import Finding, is_worse
from perfstore.findings.timings import Timing
from perfstore.incidents import recovery
from perfstore.incidents.baseline import without_trouble
from perfstore.incidents.decisions import Decision
from perfstore.incidents.track import RELAPSE_SECONDS, SLOWNESS, Track, covers, is_outage

#: The detector runs again when it has found trouble that is over, since that may have hidden more.
_MAX_PASSES = 4
#: A finding's severity eases only when it would also with figures this many times worse. A notice
#: of this age begins to alert only when it would also with figures so many times better.
_MARGIN, _OLD_NOTICE = 1.3, timedelta(hours=6)
#: Between these ages, a slowdown may yet show itself to be a drift.
_MIN_DRIFT_AGE, _MAX_DRIFT_AGE = timedelta(days=1), timedelta(days=18)


class Casework:
    """The tracks of one host, in memory. `changed` gives what is to be saved."""

    def __init__(self, host: str, tracks: list[Track], decisions: Sequence[Decision]) -> None:
        self._host, self._tracks, self._decisions = host, tracks, decisions
        self._loaded = {track.number: replace(track) for track in tracks}
        self.accepts = [each for each in decisions if each.action == "accept"]

    def baseline(self, history: History) -> History:
        return without_trouble(history, self._tracks, self.accepts)

    def follow(self, history: History, *, is_latest: bool) -> None:
        """Hold the detector's lasting findings against the history."""
        for track in self._followed("detector", history, is_latest):
            recovery.follow(track, history)

    def withdraw_disproved(self, history: History) -> None:
        """Withdraw what seemed to stop or fail only because some of the host's files were late."""
        for track in self._tracks:
            if track.source == "detector" and recovery.is_disproved(track, history):
                track.withdraw()

    def has_stopped(self, timing: Timing) -> bool:
        stopped = "stopped", timing.system, timing.metric
        return any(t.finding.subject[:3] == stopped and t.finding.lasting for t in self._tracks)

    def needs_more_than(self, history: History) -> bool:
        """Whether a finding is so new, or so near its end, that a day's records will not do."""
        for track in self._followed("detector", history, is_latest=True):
            if track.is_settling(time_of(history.end)):
                return True
            recovery.follow(trial := replace(track), history)
            if not trial.finding.lasting:
                return True
        return False

    def detect(self, history: History, first: int) -> None:
        """Open a track for each new finding of the detector's that reaches past step `first`."""
        self._look_for_drifts(history, first)
        for _ in range(_MAX_PASSES):
            baseline, known = self.baseline(history), len(self._tracks)
            for finding in sorted(detect(history, first, baseline), key=lambda each: each.onset):
                if not self._is_accepted(finding):
                    recovery.follow(track := recovery.start(finding, baseline), history)
                    self._add(track)
            if all(track.finding.lasting for track in self._tracks[known:]):
                return

    def _look_for_drifts(self, history: History, first: int) -> None:
        """A drift's first days can pass for a step. It shows only with those days left in."""
        now = time_of(history.end)
        slow = [
            track
            for track in self._followed("detector", history, is_latest=False)
            if track.finding.kind in SLOWNESS
            and _MIN_DRIFT_AGE < now - track.finding.onset < _MAX_DRIFT_AGE
        ]
        names = {(track.finding.system, track.finding.metric) for track in slow}
        baseline = without_trouble(
            history, [t for t in self._tracks if t not in slow], self.accepts
        )
        if not (own := [each for each in baseline.selected if (each.system, each.metric) in names]):
            return
        baseline = replace(history, selected=own)
        for drift in (each for each in detect(baseline, first) if each.kind == "drift"):
            for track in (each for each in slow if covers(each.finding, drift)):
                if track.finding.kind == "drift":
                    leads, evidence = drift.moved_with, drift.evidence
                    track.finding = replace(track.finding, moved_with=leads, evidence=evidence)
                else:
                    recovery.follow(new := recovery.start(drift, baseline), history)
                    track.become(new)

    def ask_judges(self, history: History, first: int, *, is_latest: bool) -> None:
        """Let the other judges carry on their own findings, and open new ones."""
        for waiting in (each for each in self._tracks if each.is_on_probation):
            waiting.seen = max(waiting.seen, history.end)
        followed = self._followed("judge", history, is_latest)
        lasting = {track.finding.subject: track for track in followed}
        given = [track.finding for track in followed]
        for finding in (each for judge in JUDGES for each in judge(history, first, given)):
            track = lasting.get(finding.subject)
            if track and finding.onset == track.finding.onset:
                self._carry_on(track, finding, history)
            elif not self._is_accepted(finding):
                self._add(_judged(finding, history))

    def _carry_on(self, track: Track, finding: Finding, history: History) -> None:
        accepted = track.finding.severity if track.accepted is not None else None
        severity = diagnose([finding])[0].severity
        seen, pause = track.seen, max(_last_seen(finding, history, track) - track.wrong_at, 0)
        track.seen, track.wrong_at = history.end, track.wrong_at + pause
        if accepted is None:
            track.update(finding)
            return
        # Whoever accepted a disk that fills has not accepted a full one. Whoever accepted what was
        # out of use, such as a drained node, must hear if it is back and still broken.
        is_back = (pause and is_outage(finding)) or (
            finding.kind == "failing" and pause > RELAPSE_SECONDS
        )
        if finding.lasting and (is_back or (severity and is_worse(severity, accepted))):
            # A judge of jobs needs the jobs that show it, and those are recorded a sample late.
            onset = time_of(
                seen - 2 * history.step if finding.example else history.end - history.step
            )
            track.finding = replace(track.finding, ended=onset)
            self._add(_judged(replace(finding, onset=onset), history))
        else:
            track.finding = replace(track.finding, ended=finding.ended, example=finding.example)

    def note_silences(self, coverage: Coverage, now: float, since: float) -> None:
        """Make the silences that reach past `since` those of the host's coverage."""
        silences = coverage.silences(self._host, now)
        found = [each for each in silences if not each.ended or each.ended.timestamp() > since]
        for track in self._tracks:
            old = track.finding
            if track.source != "silence" or (old.ended and old.ended.timestamp() <= since):
                continue
            # Late records may have shortened it, or filled it altogether.
            new = next((each for each in found if each.overlaps(old)), None)
            if new:
                found.remove(new)
                if (new.onset, new.ended) != (old.onset, old.ended):
                    track.update(new)
            else:
                track.withdraw()
        found = [each for each in found if not coverage.is_brief(each)]
        self._tracks += (Track(each, "silence", int(each.onset.timestamp())) for each in found)

    def apply_accepts(self, through: float) -> None:
        """End what was accepted while the host's records ended at `through` or before."""
        for decision in (each for each in self.accepts if each.through <= through):
            when, seen = int(decision.time.timestamp()), time_of(decision.through)
            is_retired = any(each.kind == "silent" for each in decision.findings)
            for track in self._tracks:
                finding, ended = track.finding, track.shown.ended
                lasted = finding.onset <= seen and (not ended or ended > seen)
                if track.accepted is not None or not lasted:
                    continue
                # Nothing on a retired host can be seen to recover. One that is back is judged anew.
                is_left_behind = is_retired and track.seen <= decision.through
                if is_left_behind or _is_meant(decision, track):
                    track.accepted = when
                    if track.source == "detector" or (is_left_behind and track.source == "judge"):
                        track.finding = replace(finding, ended=finding.ended or seen)

    @property
    def is_retired(self) -> bool:
        return any(
            track.source == "silence" and track.finding.lasting and track.accepted is not None
            for track in self._tracks
        )

    def changed(self, is_taken: Callable[[str], bool]) -> list[Track]:
        """The tracks that differ from the record's, each diagnosed and in an incident."""
        self._join_doubles()
        changed = [track for track in self._tracks if self._has_changed(track)]
        shown = [track.shown for track in self._tracks if not track.is_withdrawn]
        for track in changed:
            earlier = self._loaded.get(track.number)
            track.finding = _diagnosed(track, earlier.finding if earlier else None)
            if is_only_backlog(track.finding, shown, track.reach):
                track.finding = replace(track.finding, severity="notice")
        changed = [track for track in changed if track.number or not track.is_withdrawn]
        if any(not track.finding.incident for track in changed):
            self._name_incidents(is_taken)
        # This comes last, since a notice joins fewer incidents than the warning that it may become.
        for track in (each for each in changed if each.may_pass):
            track.finding = replace(track.finding, severity="notice")
        return changed

    def _has_changed(self, track: Track) -> bool:
        earlier = self._loaded.get(track.number)
        return not earlier or track != earlier or track.finding is not earlier.finding

    def _followed(self, source: str, history: History, is_latest: bool) -> list[Track]:
        """The lasting tracks, but for those that know later records than a replay has reached."""
        return [
            track
            for track in self._tracks
            if track.source == source and track.finding.lasting
            if is_latest or track.seen <= history.end
        ]

    def _add(self, new: Track) -> None:
        if not any(track.absorb(new) for track in reversed(self._tracks)):
            self._tracks.append(new)

    def _join_doubles(self) -> None:
        """A fault that late records have shown can run on into one that was known already."""
        for new in [each for each in self._tracks if not each.number and each.source != "silence"]:
            if new.accepted is None and any(t.number and t.absorb(new) for t in self._tracks):
                self._tracks = [track for track in self._tracks if track is not new]

    def _is_accepted(self, finding: Finding) -> bool:
        """Whether it began before an accept of its like, and so is what was accepted."""
        return self._has_accepted(finding) and any(
            finding.onset.timestamp() <= decision.through and covers(each, finding)
            for decision in self.accepts
            for each in decision.findings
        )

    def _has_accepted(self, finding: Finding) -> bool:
        return any(t.accepted is not None and covers(t.finding, finding) for t in self._tracks)

    def _name_incidents(self, is_taken: Callable[[str], bool]) -> None:
        """A new finding joins the incident of its cause, or of its symptoms, or begins one."""
        tracks = [track for track in self._tracks if not track.is_withdrawn]
        for track in tracks:
            if not track.finding.incident:
                track.finding = replace(track.finding, incident=self._decided_id(track.finding))

        def is_used(name: str) -> bool:
            return any(track.finding.incident == name for track in tracks) or is_taken(name)

        for is_accepted in (False, True):
            own = {id(t.finding): t for t in tracks if (t.accepted is not None) == is_accepted}
            for group in causes(track.finding for track in own.values()):
                known = (finding.incident for finding in group.findings if finding.incident)
                name = next(known, None) or _new_id(group.head, is_used)
                for finding in (each for each in group.findings if not each.incident):
                    own[id(finding)].finding = replace(finding, incident=name)

    def _decided_id(self, finding: Finding) -> str | None:
        """The id that it had in a record that has been lost, if a decision has kept that."""
        known = {track.finding.incident for track in self._loaded.values()}
        ids = (each.incident for each in self._decisions if each.incident and each.names(finding))
        return next((id for id in ids if id not in known), None)


def _judged(finding: Finding, history: History) -> Track:
    finding = replace(finding, incident=None)
    return Track(finding, "judge", history.end, _last_seen(finding, history, None))


def _last_seen(finding: Finding, history: History, track: Track | None) -> int:
    """When the history last shows a judge's finding: by another job that it struck, or a reading.

    It is 0 if the history has no news of it.
    """
    if finding.example:
        return 0 if track and track.finding.example == finding.example else history.end
    # A dead A-REX may have left no heartbeat to read.
    metrics = finding.metric, *["arexprocess"] * (finding.kind == "down")
    own = (each for each in history.series if each.metric in metrics)
    steps = [each.at[-1] for each in own if finding.params.items() <= each.params.items()]
    return history.seconds(max(steps)) if steps else 0


def _is_meant(accept: Decision, track: Track) -> bool:
    """Whether that is what someone accepted. A judge's finding is not, once it has got worse."""
    own = [each for each in accept.findings if covers(each, track.finding)]
    if track.source != "judge" or not own:
        return bool(own)
    severity = diagnose([track.finding])[0].severity or "warning"
    return not all(is_worse(severity, each.severity or "critical") for each in own)


def _diagnosed(track: Track, earlier: Finding | None) -> Finding:
    """A severity that lies near a boundary keeps to the side that it was on."""
    (finding,) = diagnose([track.finding])
    if track.source != "detector" or not (finding.lasting and earlier and earlier.severity):
        return finding
    was, now = earlier.severity, finding.severity or "warning"
    is_old_notice = was == "notice" and track.reach - finding.onset > _OLD_NOTICE
    if is_worse(was, now):
        keeps = not is_worse(was, _severity_if(finding, _MARGIN))
    else:
        keeps = is_old_notice and now == "warning" and _severity_if(finding, 1 / _MARGIN) == was
    return replace(finding, severity=was) if keeps else finding


def _severity_if(finding: Finding, factor: float) -> Severity:
    """Its severity if its figures were so many times as high."""
    after = {name: figure and figure * factor for name, figure in (finding.after or {}).items()}
    scaled = replace(finding, ratio=finding.ratio and finding.ratio * factor, after=after)
    return diagnose([scaled])[0].severity or "warning"


def _new_id(head: Finding, is_taken: Callable[[str], bool]) -> str:
    """The same data gives the same id in any store, even if the onsets differ a little."""
    digest = repr((head.host, head.subject, head.onset.date().isoformat())).encode()
    while True:
        digest = hashlib.sha256(digest).digest()
        if not is_taken(name := base64.b32encode(digest[:5]).decode().lower()):
            return name
