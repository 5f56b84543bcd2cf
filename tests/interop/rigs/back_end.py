"""ARC's own submit, cancel and scan scripts, run as A-REX runs them, on stand-in batch commands."""

import re
from types import SimpleNamespace

from tests.interop.rigs.arex import HOOK, PERFLOGDIR
from tests.interop.rigs.sandbox import HOST
from tests.perflog.written import records

JOB = "11e341249869"
MIRROR = "/var/spool/arc-perflog/arched-arex"
_HOME, _RUNTIME_CONFIG = "/run/site", "/run/arched-arex.cfg"
_CONTROL, _SESSION = f"{_HOME}/control", f"{_HOME}/session/{JOB}"

#: What each command prints. Between them they say that job 7 was taken, and has ended well.
_PBS = {"qsub": "7.server", "qdel": "", "qstat": ""}
COMMANDS = {
    "slurm": {
        "sbatch": "Submitted batch job 7",
        "scancel": "",
        "squeue": "7:COMPLETED",
        "sacct": "1|2026-01-01T10:00:00|2026-01-01T10:01:00|00:01|00:01",
    },
    "condor": {
        "condor_submit": "Submitting job(s).\n1 job(s) submitted to cluster 7.",
        "condor_rm": "",
        "condor_q": "All queues are empty",
        "condor_config_val": _HOME,
        "condor_version": "",
    },
    "pbs": _PBS,
    "pbspro": _PBS,
    "lsf": {"bsub": "Job <7> is submitted", "bkill": "", "bjobs": "", "bparams": ""},
    "sge": {
        "qsub": 'Your job 7 ("x") has been submitted',
        "qdel": "",
        "qstat": "",
        "qconf": "",
        "qacct": "jobnumber 7\nfailed 0\nexit_status 0",
    },
    "ll": {
        "llsubmit": 'llsubmit: The job "host.7" has been submitted.',
        "llcancel": "",
        "llq": "",
        "llclass": "",
    },
}

_ARC_CONF = f"""\
[common]
hostname = {HOST}
[lrms]
lrms = {{lrms}}
{{prefix}}_bin_path = {_HOME}/bin
condor_config = /dev/null
pbs_log_path = {_HOME}/pbs
sge_root = {_HOME}
slurm_use_sacct = yes
[arex]
controldir = {_CONTROL}
tmpdir = {_HOME}/tmp
[queue:main]
[custom:perflog]
enable_perflog_reporting = yes
"""

_GRAMI = f"""\
joboption_directory={_SESSION}
joboption_controldir={_CONTROL}
joboption_arg_0=/bin/true
joboption_stdin=/dev/null
joboption_stdout=/dev/null
joboption_stderr=/dev/null
joboption_walltime=1800
joboption_cputime=1800
joboption_memory=500
joboption_count=1
joboption_queue=main
joboption_gridid={JOB}
joboption_priority=50
"""

# A stand-in notes all that it was given: arguments, environment, input and any job script.
_STAND_IN = """\
#!/bin/sh
{{
    echo "CALL $0 $*"; env | sort; cat
    for word; do case $word in {home}/*) cat "$word"; esac; done
}} >> {home}/calls
echo '{output}'
"""


class BackEnd:
    """`shell` runs the scripts that ask for /bin/sh, which is bash on EL and dash on Debian."""

    def __init__(self, sandbox, lrms, shell):
        self.sandbox, self.lrms, self.shell, self.location = sandbox, lrms, shell, "/usr"
        self.is_arc7 = " 7." in sandbox.run("arched", "--version").stdout
        sandbox.write("/etc/arc.conf", _ARC_CONF.format(lrms=lrms, prefix=lrms.removesuffix("pro")))
        for name, output in COMMANDS[lrms].items():
            sandbox.write(f"{_HOME}/bin/{name}", _STAND_IN.format(home=_HOME, output=output), 0o755)
        sandbox.write(f"{_HOME}/bin/sleep", "#!/bin/sh\n", 0o755)
        sandbox.write(f"{_HOME}/history.7.0", "ExitCode = 0\nJobStatus = 4\n")
        parser = "/usr/lib/arc/arcconfig-parser"
        sandbox.run(parser, "--config", "/etc/arc.conf", "--runconfig", _RUNTIME_CONFIG, "--save")

    def switch_on_hooks(self):
        """End a script as A-REX's start script ends, with `sleep` in the place of A-REX."""
        settings = (
            f"ARC_CONFIG=/etc/arc.conf ARC_RUNTIME_CONFIG={_RUNTIME_CONFIG} ARC_LOCATION=/usr"
        )
        script = f"{settings}\n{HOOK}exec sh -c 'touch /run/started; exec sleep infinity'"
        self.sandbox.start("arex", "bash", "-c", script)
        self.sandbox.wait_until("test -e /run/started", "the hooks")
        self.location = MIRROR

    def write_pbs_log(self):
        line = "01/01/2026 10:01:00;0010;PBS_Server;Job;7.server;Exit_status=0\n"
        self.sandbox.write(f"{_HOME}/pbs/20260101", line)

    def run_job(self):
        """Submit, cancel and scan one job, and return what the batch system and A-REX then have."""
        grami, status = self._file("grami"), f"{'' if self.is_arc7 else 'job.'}{JOB}.status"
        self.sandbox.shell(f"cd {_HOME}; rm -rf control session tmp; mkdir -p tmp {_SESSION}")
        for path, text in {grami: _GRAMI, self._file("errors"): "", f"{_HOME}/calls": ""}.items():
            self.sandbox.write(path, text)
        self.sandbox.shell(f"chown -R nobody:nogroup {_HOME}")
        said = self._run("submit", grami) + self._run("cancel", grami)

        (localid,) = re.findall("joboption_jobid=(.+)", self.sandbox.path(grami).read_text())
        self.sandbox.write(self._file("local"), f"localid={localid}\nsessiondir={_SESSION}\n")
        self.sandbox.write(f"{_CONTROL}/processing/{status}", "INLRMS\n")
        self.sandbox.write(f"{_SESSION}.diag", "exitcode=0\n")
        self.sandbox.shell(f"chown -R nobody:nogroup {_HOME}")
        self._run("scan", _CONTROL)
        verdict = self.sandbox.path(self._file("lrms_done"))
        calls = self.sandbox.path(f"{_HOME}/calls").read_text()
        return SimpleNamespace(
            said=_without_chance(said).replace(f"{MIRROR}/perflog/bin", f"{_HOME}/bin"),
            calls=_without_chance(calls),
            commands=re.findall(r"(?m)^CALL \S*/(\w+)", calls),
            verdict=verdict.read_text() if verdict.exists() else None,
        )

    def records(self):
        """Drain the job users' channel, and return the back ends' records."""
        code = (
            "from perflog.internal.config.load import load_config as load;"
            "from systemdata import recording; from systemdata.probes import jobusers;"
            "recording.take_sample(load(), jobusers.probes(load()))"
        )
        self.sandbox.run(self.sandbox.python, "-c", code)
        return records(self.sandbox.path(f"{PERFLOGDIR}/backends.perflog"))

    def _file(self, kind):
        return f"{_CONTROL}/{'jobs/11e/341/249/869/' if self.is_arc7 else f'job.{JOB}.'}{kind}"

    def _run(self, role, argument):
        name = f"share/arc/{role}-{self.lrms.replace('slurm', 'SLURM')}-job"
        is_posix = self.sandbox.path(f"/usr/{name}").read_text().startswith("#!/bin/sh")
        user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        result = self.sandbox.run(
            *([] if role == "scan" else user),
            *(self.shell.split() if is_posix else []),
            *(f"{self.location}/{name}", "--config", _RUNTIME_CONFIG, argument),
            env={
                "ARC_LOCATION": self.location,
                "PATH": f"{_HOME}/bin:/usr/bin:/bin",
                "TMPDIR": f"{_HOME}/tmp",
            },
            cwd=_HOME,
        )
        return result.stdout + result.stderr


def _without_chance(text):
    """Mask the random part of temporary files' names."""
    return re.sub(r"(/tmp/\w+\.)\w{6}", r"\1XXXXXX", text)
