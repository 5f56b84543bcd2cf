"""What slowed, since when and why. docs/findings.md explains the method.

This file, `model` and `sentences` need neither numpy nor a store, so that a client can use them.
The detector is asked through `service.Findings`.
"""

from perfstore.findings.model import Finding, Incident, Lead, Report, Verdict, incidents

__all__ = ["Finding", "Incident", "Lead", "Report", "Verdict", "incidents"]
