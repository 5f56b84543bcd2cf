"""What slowed, since when and why. docs/internals/findings.md explains the method.

This file and the modules that put findings into words need neither numpy nor a store, so
that a client can use them. `perfstore.incidents` runs the detector, and keeps what it finds.
"""

from perfstore.findings.causes import Incident, incidents
from perfstore.findings.model import Finding, Lead
from perfstore.findings.verdict import Report, Verdict

__all__ = ["Finding", "Incident", "Lead", "Report", "Verdict", "incidents"]
