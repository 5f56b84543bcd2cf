"""The tuned numbers of the job judges. `make bench ONLY=diagnoses` scores them on real logs."""

from perfstore.findings.history import DAY, HOUR, MINUTE

# One node or storage host against the others (culprits.py).

#: How far back jobs are read, for the evidence that had built up and for what is usual.
LOOKBACK_SECONDS = DAY
#: The share of jobs that a broken node or storage host spoils.
BROKEN_SHARE = 0.8
#: The others are taken to spoil at least this share, so that one failure is never much evidence.
LEAST_USUAL_SHARE = 0.04
#: The log odds that make a finding. They are about five failures among others that succeed.
CULPRIT_ODDS = 14.0
#: Fewer spoilt jobs than this cannot add up to that.
MIN_SPOILT = 4
#: One user's jobs end together, so those of one minute count as at most this many.
MAX_JOBS_A_MINUTE = 1.5
#: The others' share is the higher of those in these two spans. The short one sees a burst begin.
CONTROL_SECONDS = (10 * MINUTE, HOUR)
#: The share that is assumed of the others while few of their jobs end, and its weight in jobs.
#: An idle cluster puts one user's jobs on one node, so a node alone gets more benefit of the doubt.
NODE_PRIOR, STORAGE_PRIOR, PRIOR_JOBS = 0.5, 0.25, 2
#: A job's transfers are slow at this many times the storage host's usual time for each byte, if
#: that adds these seconds. ARC counts whole seconds.
SLOW_RATIO, SLOW_SECONDS = 3.0, 10
#: Opening a file costs about as much as moving this many bytes.
BYTES_A_FILE = 20e6
#: A storage host's usual speed is taken from at least this many jobs.
MIN_USUAL_JOBS = 15

# All of a host's jobs (outcomes.py).

#: "Most jobs fail": this share of at least so many, in all but one of these hours.
FAILING_SHARE, FAILING_JOBS, FAILING_HOURS = 0.8, 20, 5
#: "Submissions fail": this share of at least so many, in each of three spans of these seconds.
REFUSED_SHARE, REFUSED_JOBS, REFUSED_SECONDS = 0.7, 8, 30 * MINUTE
#: Either has ended once at most this share of the latest so many jobs fail.
RECOVERED_SHARE, RECOVERED_JOBS = 0.25, 12
#: Failed calls or transfers are the host's fault only if they are of this many different jobs.
MIN_JOBS_STRUCK = 4

# Jobs that wait (waiting.py).

#: A standstill: so many have waited for so long, none started, and this share of the usual runs.
WAITING_JOBS, STANDSTILL_SECONDS, RUNNING_SHARE = 10, 2 * HOUR, 0.1
#: Stuck: so many jobs have been in a state for these seconds, and for this many times as long as
#: the oldest is on a usual day, or else no job has left the state for as long.
STUCK_JOBS, STUCK_SECONDS, STUCK_RATIO = 3, 75 * MINUTE, 3.0
#: What is usual for jobs' ages and arrivals is known after this many days.
MIN_USUAL_DAYS = 3
#: No job has come for these seconds, and for this many times the longest earlier pause.
IDLE_SECONDS, IDLE_RATIO = 6 * HOUR, 2.0
