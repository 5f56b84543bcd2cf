"""Holds what the store said against what was planted."""

import textwrap
from datetime import timedelta

from tests.arc7.incidents.playing import UPLOAD_SECONDS

#: The records from just before a repair come with the next upload.
_SLACK = timedelta(seconds=UPLOAD_SECONDS)
_ROW = "{:<30} {:<18} {:<18} {:<9} {:>11} {:>11}  {}"


def report(faults, planted, alerts):
    """Print each alert's words, and then a row for each fault. True if all of them are right."""
    rows, wrong = [], 0
    for alert in alerts:
        print(_words(alert), end="\n\n")
    own = [[] for _ in range(len(faults) + 1)]
    for alert in alerts:  # It goes to the last fault that was caused before it was noticed.
        own[sum(begun < alert.noticed for begun, _ in planted)].append(alert)
    for alert in own[0]:
        rows.append(_row("nothing", "", alert, "", "", "WRONG: a false alarm"))
        wrong += 1
    for fault, (begun, repaired), said in zip(faults, planted, own[1:], strict=True):
        said.sort(key=lambda alert: alert.told[alert.noticed].head.diagnosis != fault.diagnosis)
        for alert in said or [None]:
            is_extra = alert and alert is not said[0]
            flaw = "one more incident" if is_extra else flaw_of(fault, repaired, alert)
            named = alert and _minutes(alert.noticed - begun)
            ended = alert and alert.over and _minutes(alert.over - repaired)
            ended = ended and ended + "*" * (not alert.final.ended)
            names = ("", "") if is_extra else (fault.what, fault.diagnosis)
            rows.append(_row(*names, alert, named, ended, f"WRONG: {flaw}" if flaw else "right"))
            wrong += bool(flaw)
    print(_ROW.format("Planted", "Expected", "Said", "Severity", "Named after", "Ended after", ""))
    print(*rows, sep="\n")
    print("Times are on the stretched clock, from the fault's start and from its repair.")
    print("A star marks an incident that stopped alerting, but of which a notice is left.")
    return not wrong


def flaw_of(fault, repaired, alert):
    if not alert:
        return "not noticed"
    heads = [each.head for each in alert.told_until(repaired)]
    if others := {head.diagnosis for head in heads} - {fault.diagnosis}:
        return f"called {', '.join(sorted(map(str, others)))}"
    if not any(fault.culprit in each.head.summary for each in alert.told.values()):
        return f"{fault.culprit} is not named"
    if alert.noticed > repaired + _SLACK:
        return "noticed only after its repair"
    if not alert.over:
        return "it never ended"
    if alert.over < repaired - _SLACK:
        return "it ended before its repair"
    return None


def _row(what, expected, alert, named, ended, verdict):
    first = alert and alert.told[alert.noticed]
    said, severity = (first.head.diagnosis or "no diagnosis", first.severity) if first else "--"
    return _ROW.format(what, expected, said, severity, named or "-", ended or "-", verdict)


def _words(alert):
    first = alert.told[alert.noticed]
    head = first.head
    others = (each.summary for each in alert.final.findings if each.subject != head.subject)
    lines = [
        f"{alert.noticed:%d %b %H:%M} {first.severity}, {head.diagnosis}: {head.summary}",
        f"  {head.advice}",
        *(f"  With it: {summary}" for summary in others),
    ]
    return "\n".join(textwrap.fill(line, 100, subsequent_indent="    ") for line in lines)


def _minutes(span):
    return f"{span.total_seconds() / 60:.0f} min"
