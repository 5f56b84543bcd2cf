"""The judges of a host's jobs: how they end, and how they wait.

No record names a job's user, so one user's trouble is told from the host's by its shape. It comes
in bursts, strikes every node alike, and leaves other jobs to succeed.
"""
