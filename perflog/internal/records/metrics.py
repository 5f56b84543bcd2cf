"""The metrics that have an agreed meaning. Any other name may be logged too."""

from __future__ import annotations

from typing import NamedTuple

#: Stands for a state change's metric, such as `ACCEPTED-PREPARING`.
STATE_CHANGE = "OLD-NEW"

JOB_STATES = (
    "UNDEFINED",
    "ACCEPTED",
    "PREPARING",
    "SUBMIT",
    "INLRMS",
    "CANCELING",
    "FINISHING",
    "FINISHED",
    "DELETED",
)


class Metric(NamedTuple):
    """One row of the catalogue."""

    #: `any` for a metric that every system may hold.
    system: str
    name: str
    #: The parameters, in the order in which ARC's positional lines give them.
    parameters: tuple[str, ...]
    unit: str
    #: Whether ARC, unchanged, has a writer for it.
    stock: bool
    meaning: str
    #: Further parameters, which a line can only give as `key=value`.
    named: tuple[str, ...] = ()


# System, metric, parameters, unit, `ARC` if stock ARC writes it, meaning. A parameter that ends in
# `=` is only ever named. Add one that way to an old row, so that stored lines read as before.
_ROWS = """
arex | OLD-NEW | jobid | s | ARC | Processing one job state change, such as ACCEPTED-PREPARING
arex | SCAN-JOBS | | s | ARC | Scanning one directory for jobs; runs inside the other scans
arex | SCAN-JOBS-NEW | | s | ARC | Scanning for new jobs
arex | SCAN-JOBS-OLD | | s | ARC | Scanning for finished jobs (ARC 5)
arex | SCAN-JOBS-ALL | | s | ARC | Scanning for all jobs (ARC 5)
arex | SCAN-MARKS | | s | ARC | Scanning one directory for state change requests
arex | SCAN-MARKS-NEW | | s | ARC | Scanning for new state change requests
arex | GENERATE-XML | | s | | Generating XML
arex | jobturnaround | jobid localid lrms queue finishstate | s | | One job, from accepted to \
finished; finishstate is completed or failed
arex | jobstage | jobid lrms queue stage | s | | One stage of a job, stamped at its end. A job's \
stages add up to its turnaround
infosys | infosysphase | phase exit= | s | | One phase of the information provider, or its whole \
run (all), with the exit status if the provider failed in it
infosys | controldirreadtiming | scope target | s | ARC | Reading the control directory \
(scope all), one file (file) or one job's files (job)
infosys | controldirreadcount | scope | count | | How many jobs (scope job) or files (file) one \
run of the information provider read
infosys | controldirreadtotal | | s | | The time that it took to read them all, without listing \
the directories
infosys | lrmscalltiming | lrms command jobid= exit= | s | ARC | One batch system (LRMS) \
command, with its exit status unless that is 0
data | deliveryload | deliveryhost period | count | ARC | Load on a delivery server, \
averaged over 1m; ARC's own lines are 5m
data | numberofdtr | | count | ARC | Data transfer requests (DTRs) in the system
data | dtrsize | dtr deliveryhost | B | ARC | The size of one transfer
data | dtrthroughput | dtr deliveryhost | B/s | | The speed of one transfer
data | transfertime | dtr deliveryhost | s | ARC | The delivery process of one transfer
data | schedulertime | dtr deliveryhost | s | ARC | From scheduling a transfer until picking it \
up finished
data | filestransferred | deliveryhost | count | | Files that one server delivered
data | bytestransferred | deliveryhost | B | | Bytes that one server delivered
data | transferfailed | dtr deliveryhost jobid= | count | ARC | A failed attempt to deliver a file \
(dtr), or a job's files that failed outside delivery, as a missing one does (jobid)
data | stagedfiles | jobid kind | count | | A job's files of one kind: download, cache or upload
data | stagedbytes | jobid kind | B | | The size of those files
backends | lrmscalltiming | lrms command jobid= exit= | s | ARC | One batch system (LRMS) \
command, with its exit status unless that is 0
backends | jobcreationtiming | lrms jobid | s | ARC | Creating a job script
backends | jobsubmissiontiming | lrms jobid | s | ARC | Submitting a job script
backends | controldirscantiming | lrms | s | ARC | Scanning the control directory for jobs
backends | logscantiming | lrms scope jobid | s | | Parsing the LRMS log, for every job \
(scope all) or for one (job)
backends | finishedjobprocessingtiming | lrms jobid finishstate | s | | Processing a finished job
backends | jobhandlingtiming | lrms | s | ARC | One scanner pass over all jobs, with job counts \
as further parameters
sysinfo | controldirfiles | | count | | Everything but directories in the control directory, \
at any depth
sysinfo | controldirentries | directory | count | ARC | Entries of one directory; only from \
ARC's own system files
sysinfo | arcjobs | state | count | | Jobs known to ARC
sysinfo | arcdtrs | state | count | | Transfer requests, from A-REX's transfer state file
sysinfo | arexheartbeat | | s | | The age of gm-heartbeat, which A-REX touches in its main loop
sysinfo | batchjobs | lrms state | count | | All jobs in the batch system, ARC's or not
sysinfo | diskfree | role path | B | | Free space under the control, session, cache and perflog \
directories
sysinfo | diskused | role path | B | | Space used there
sysinfo | inodesfree | role path | count | | Free inodes there
sysinfo | inodesused | role path | count | | Inodes used there
sysinfo | fslatency | role path | s | | Looking up a name there and asking for the free space, \
or how long the sampler waited for that in vain
sysinfo | pressure | resource | ratio | | The share of time in which some task waited for cpu, io \
or memory
sysinfo | loadavg | period | count | ARC | Load average over 1m, 5m or 15m
sysinfo | cpuusage | mode | ratio | | Share of the whole host, with iowait
sysinfo | arccpuusage | process | ratio | ARC | ARC's processes and their children; 1.0 is one CPU
sysinfo | arcmemory | process | B | ARC | Memory of ARC's processes and their children
sysinfo | memtotal | | B | ARC | The host's memory
sysinfo | memlimit | | B | | The cgroup's memory limit, when it is below memtotal
sysinfo | memavailable | | B | | Memory that programs can have without swapping
sysinfo | memfree | | B | ARC | Memory that nothing uses
sysinfo | swapused | | B | | Swap in use
sysinfo | netthroughput | interface direction | B/s | | Network traffic
sysinfo | netbandwidth | interface direction | B/s | | Link speed
sysinfo | opsys | name kernel machine | count | ARC | The operating system
sysinfo | arcversion | version | count | ARC | ARC's version
sysinfo | filesystem | role path type mountpoint | count | ARC | The file system of a directory
sysinfo | cpuinfo | model cpus cores machine | count | ARC | The processors
sysinfo | probetiming | probe status path reason | s | | One probe of the sampler: ok, \
nodata, failed or timeout
jobmon | jobconfig | jobid uid key type text | count | | One of an application's settings
jobmon | jobprogress | jobid uid key type text | count | | One of its counters, as the value
jobmon | jobenv | jobid uid key type text | count | | One of its environment variables
jobmon | jobstall | jobid uid | s | | How long a job's progress has stood still
jobmon | jobfinished | jobid uid | count | | A job's last sample was taken
jobmon | jobblob | jobid uid kind text error | count | | A job file that does not parse, whole
jobmon | joberror | jobid uid kind reason | count | | A job file that the sampler did not read
any | recordslost | reason | count | | Records that a writer or the spool had to drop
"""


def _metric(row: str) -> Metric:
    system, name, parameters, unit, stock, meaning = (cell.strip() for cell in row.split("|"))
    positional = tuple(key for key in parameters.split() if not key.endswith("="))
    named = tuple(key[:-1] for key in parameters.split() if key.endswith("="))
    return Metric(system, name, positional, unit, bool(stock), meaning, named)


CATALOGUE = tuple(map(_metric, _ROWS.strip().splitlines()))

#: What `systemdata` can measure on request: the sysinfo rows that come from a probe.
SAMPLED = frozenset(row.name for row in CATALOGUE if row.system == "sysinfo") - {
    "controldirentries",
    "probetiming",
}

# Rows that share a name differ only in their system.
_BY_NAME = {metric.name.lower(): metric for metric in CATALOGUE}


def find_metric(name: str) -> Metric | None:
    """The row for `name` in any letter case. A state change gives its row, under its own name."""
    old, _, new = name.upper().partition("-")
    if old in JOB_STATES and new in JOB_STATES:
        return _BY_NAME[STATE_CHANGE.lower()]._replace(name=name.upper())
    return _BY_NAME.get(name.lower())
