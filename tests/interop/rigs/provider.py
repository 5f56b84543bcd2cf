"""ARC's real information provider, with a control directory and scripted batch commands."""

import re
import resource
from typing import NamedTuple

from perflog import read
from tests.interop.rigs.sandbox import HOST
from tests.support.commands import ROOT

CONTROLDIR = "/var/spool/arc/jobstatus"
BIN = "/run/batch"

_PERFLOGDIR = "/var/log/perfdata"
_LOG = "/var/log/infoprovider.log"

_ARC_CONF = f"""\
[common]
hostname = {HOST}
[mapping]
[lrms]
lrms = {{lrms}}
{{options}}
[arex]
[arex/ws]
[arex/ws/jobs]
[infosys]
logfile = {_LOG}
loglevel = {{loglevel}}
[infosys/glue2]
[infosys/cluster]
[queue:main]
"""

_JOB_FILES = {
    "local": "globalid=https://ce1.example.org/arex/ID\nlrms=slurm\nqueue=main\nlocalid=NUMBER\n"
    "subject=/CN=tester\nstarttime=20261225085347Z\nsessiondir=/var/spool/arc/sessiondir/ID\n"
    "interface=org.nordugrid.arcrest\nclientname=127.0.0.1:1\ndiskspace=0\nlifetime=604800\n",
    "grami": "joboption_stdout='out'\njoboption_count=1\njoboption_walltime=1800\n",
    "description": '&(executable="/bin/true")\n',
    "diag": "nodename=node1\nWallTime=26s\nexitcode=0\nUserTime=1s\nKernelTime=1s\n",
}

_SLURM = {
    "scontrol": """case $2 in
        config) printf '%s\\n' 'SLURM_VERSION = 24.11.5' 'MaxJobCount = 10000' ;;
        *) echo NodeName=node1 Arch=x86_64 CPUAlloc=1 CPUTot=4 OS=Linux RealMemory=4000 \\
            Sockets=1 State=MIXED ;;
    esac""",
    "sinfo": """case $* in
        *cpuinfo*) echo cpuinfo=1/3/0/4 ;;
        *) echo PartitionName=main TotalCPUs=1/3/0/4 TotalNodes=1 MaxTime=1:00:00 DefTime=n/a \\
            NodeNames=node1 ;;
    esac""",
    "squeue": "echo JobId=1 TimeUsed=0:10 Partition=main JobState=RUNNING ReqNodes=1 ReqCPUs=1"
    " TimeLimit=30:00 Name=secret NodeList=node1",
}


class Run(NamedTuple):
    """What a run gave. Times and process ids are blanked in `xml` and `log`."""

    status: int
    xml: str
    log: str
    records: list
    cpu_seconds: float


class Provider:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self._is_arc7 = "control_path" in sandbox.path("/usr/share/arc/GMJobsInfo.pm").read_text()
        sandbox.shell(f"""
            mkdir -p {CONTROLDIR}/{{accepting,processing,finished}} /etc/grid-security/certificates
            # The XML has the free space here, which must not change between runs.
            mkdir /var/spool/arc/sessiondir && mount -t tmpfs none /var/spool/arc/sessiondir
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={HOST} \\
                -keyout /etc/grid-security/hostkey.pem -out /etc/grid-security/hostcert.pem
        """)
        self.script(**_SLURM)

    def configure(self, lrms="slurm", options=None, loglevel=3):
        options = options or f"{lrms}_bin_path = {BIN}"
        conf = _ARC_CONF.format(lrms=lrms, options=options, loglevel=loglevel)
        self.sandbox.write("/etc/arc.conf", conf)
        self.sandbox.run("/usr/lib/arc/arcconfig-parser", "--save", "-r", "/run/arex.cfg")

    def script(self, **commands):
        """Put shell scripts in the place of batch commands. Each also notes that it ran."""
        for name, text in commands.items():
            script = f"#!/bin/sh\necho {name} >> {BIN}/calls\n{text}\n"
            self.sandbox.write(f"{BIN}/{name}", script, 0o755)

    def calls(self):
        """The batch commands of the last run, in order."""
        return self.sandbox.path(f"{BIN}/calls").read_text().split()

    def add_jobs(self, count):
        """Return their ids. The first is in the batch system, and the rest have finished."""
        jobids = [f"{number * 0x9E3779B97F4B % 16**12:012x}" for number in range(1, count + 1)]
        for number, jobid in enumerate(jobids, 1):
            place, state = ("processing", "INLRMS") if number == 1 else ("finished", "FINISHED")
            name = jobid if self._is_arc7 else f"job.{jobid}"
            self.sandbox.write(f"{CONTROLDIR}/{place}/{name}.status", f"{state}\n")
            for kind, text in _JOB_FILES.items():
                text = text.replace("ID", jobid).replace("NUMBER", str(number))
                self.sandbox.write(self.job_file(jobid, kind), text)
        return jobids

    def job_file(self, jobid, kind):
        if self._is_arc7:
            return f"{CONTROLDIR}/jobs/{'/'.join(re.findall('...', jobid))}/{kind}"
        return f"{CONTROLDIR}/job.{jobid}.{kind}"

    def run(self, *arguments, hooked, **variables):
        self.sandbox.shell(f"rm -rf {_PERFLOGDIR}; : > {_LOG}; : > {BIN}/calls")
        # With these two, Perl keeps its hashes in one order, and so the XML too.
        env = {"PERL_HASH_SEED": "0", "PERL_PERTURB_KEYS": "0", **variables}
        hook = [f"-I{ROOT / 'etc/perl'}", "-MPerflog::Provider"] if hooked else []
        if hooked:
            env.setdefault("PERFLOG_INFOSYS_DIR", _PERFLOGDIR)
        command = ["perl", *hook, "/usr/share/arc/CEinfo.pl", "--config", "/run/arex.cfg"]
        before = _childrens_cpu()
        result = self.sandbox.run(*command, *arguments, env=env, status=None)
        cpu_seconds = _childrens_cpu() - before
        file = self.sandbox.path(f"{_PERFLOGDIR}/infosys.perflog")
        log = result.stderr + self.sandbox.path(_LOG).read_text()
        records = list(read(file)) if file.exists() else []
        return Run(result.returncode, _blank(result.stdout), _blank(log), records, cpu_seconds)


def _childrens_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _blank(text):
    text = re.sub(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", "TIME", text)
    return re.sub(r"(?<=\] \[)\d+(?=\])|(?<=: )\d+\.\d{3}(?=s)|(?<=condor_run\.)\d+", "N", text)
