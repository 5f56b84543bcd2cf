"""What each change of ARC's version did to each timing.

Hosts differ far more than releases do, so only a host's own before and after can speak for a
release.

1. upgrades.py finds the changes of version, and reads the hourly roll-ups round each.
2. shifts.py works out how far each timing moved on one host.
3. effects.py joins the hosts that made the same change, with an interval.
4. sentences.py puts a row of the answer into words.
"""
