"""Job monitoring: an application says how it is configured and how far it has got.

with perflog.jobmon.open() as job:
    job.config("solver", "tolerance", 1e-6)
    job.progress("timestep", 120)
"""

from perflog.internal.jobfiles.files import read
from perflog.jobmon._job import Job, open

__all__ = ["Job", "open", "read"]
