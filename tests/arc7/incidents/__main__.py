"""With AGAIN=1, the run that was saved last is judged again, and ARC is not started."""

import os
import sys

from tests.arc7.incidents.faults import FAULTS
from tests.arc7.incidents.playing import alerts_of
from tests.arc7.incidents.running import run
from tests.arc7.incidents.scoring import report
from tests.arc7.incidents.stretching import START, stretched
from tests.support.commands import ROOT

SAVED = ROOT / "build/incidents"

if not os.environ.get("AGAIN"):
    run(FAULTS, SAVED)
if not (SAVED / "timeline.json").exists():
    sys.exit(f"{SAVED} holds no run. Run `make incidents` without AGAIN.")
records, planted = stretched(SAVED)
if len(planted) != len(FAULTS):
    sys.exit(f"The run in {SAVED} was cut short. Run `make incidents` without AGAIN.")
sys.exit(0 if report(FAULTS, planted, alerts_of(records, START)) else 1)
