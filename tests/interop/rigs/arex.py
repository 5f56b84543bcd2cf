"""A-REX 6 or 7 in its default places, started by ARC's own scripts."""

import re
import shlex
from pathlib import Path

from tests.interop.rigs.sandbox import HOST
from tests.support.commands import ROOT

CONTROLDIR = "/var/spool/arc/jobstatus"
PERFLOGDIR = "/var/log/arc/perfdata"
START_SCRIPT = "/usr/share/arc/arc-arex-start"
HOOK = f". {shlex.quote(str(ROOT / 'etc/arc-arex.sh'))}\n"
#: Serves `/N.dat`, a file of N megabytes, for jobs to stage in.
FILES_URL = "http://127.0.0.1:18080"

_ARC_CONF = f"""\
[common]
hostname = {HOST}

[authgroup:testers]
subject = /DC=org/DC=nordugrid/DC=ARC/O=TestCA/CN=tester

[mapping]
map_to_user = testers {{user}}

[lrms]
lrms = {{lrms}}
{{options}}

[arex]
tmpdir = /var/spool/arc/tmp
wakeupperiod = 20
{{arex}}

[arex/cache]
cachedir = /var/spool/arc/cache

[arex/data-staging]
maxtransfertries = 1

[arex/ws]
wsurl = https://{HOST}:{{port}}/arex

[arex/ws/jobs]
allowaccess = testers

[infosys]

[infosys/glue2]

[infosys/cluster]

[queue:main]

{{extra}}
"""

_LRMS_OPTIONS = {"slurm": "slurm_use_sacct = no\nslurm_wakeupperiod = 1"}

_CLIENT = {
    "X509_USER_CERT": "/run/home/client-tester-cert.pem",
    "X509_USER_KEY": "/run/home/client-tester-key.pem",
    "X509_CERT_DIR": "/etc/grid-security/certificates",
    "X509_USER_PROXY": "/run/home/proxy.pem",
}


class Arex:
    """A compute element, configured but not yet started. Jobs run as `user`.

    `arex` adds lines to `[arex]`, and `extra` adds blocks. Stamps are in Oslo's time, so that
    ARC's unmarked local times differ from UTC.
    """

    def __init__(self, sandbox, lrms="fork", arex="", extra="", user="nobody:nogroup", port=8443):
        self.sandbox, self.lrms, self.port, self._urls = sandbox, lrms, port, {}
        self.is_arc7 = " 7." in sandbox.run("arched", "--version").stdout
        # ARC 7.2's arcctl has lost the default for this option, and crashes without it.
        database = " --database-file accounting_v2.db" if self.is_arc7 else ""
        #: The start of a shell command that asks ARC's own accounting.
        self.accounting = f"arcctl accounting{database}"
        settings = {"lrms": lrms, "options": _LRMS_OPTIONS.get(lrms, ""), "user": user}
        settings.update(arex=arex, extra=extra, port=port)
        sandbox.write("/etc/arc.conf", _ARC_CONF.format(**settings))
        sandbox.shell(
            f"""
            ln -sf /usr/share/zoneinfo/Europe/Oslo /etc/localtime
            echo Europe/Oslo > /etc/timezone
            mkdir -p {CONTROLDIR} /var/spool/arc/{{sessiondir,cache}} /var/log/arc
            mkdir -p /etc/grid-security/certificates
            mkdir -m 1777 /var/spool/arc/tmp
            # ARC would otherwise spend minutes of CPU on parameters of its own.
            openssl genpkey -genparam -algorithm DH -pkeyopt group:ffdhe4096 \\
                -out {CONTROLDIR}/dhparam.pem
            arcctl test-ca init
            arcctl test-ca hostcert -n {HOST}
            install -m 644 host-{HOST}-cert.pem /etc/grid-security/hostcert.pem
            install -m 600 host-{HOST}-key.pem /etc/grid-security/hostkey.pem
            """,
            cwd="/run/home",
        )

    def switch_on_writers(self, before=""):
        """Do as the site administrator's page says. It takes effect at the next start."""
        self.sandbox.write("/etc/default/arc-arex", before + HOOK)

    def start(self):
        """Return once A-REX is processing its control directory."""
        self.sandbox.path(f"{CONTROLDIR}/info.xml").unlink(missing_ok=True)
        self.sandbox.run(START_SCRIPT)
        self.sandbox.wait_until(f"test -s {CONTROLDIR}/info.xml", "A-REX's information provider")

    def stop(self):
        pid = self.sandbox.path("/run/arched-arex.pid").read_text().strip()
        self.sandbox.shell(f"kill {pid}")
        self.sandbox.wait_until(f"! test -e /proc/{pid}", "A-REX to end")
        self.sandbox.wait_until("! pgrep -f 'scan-.*-jo[b]'", "the scanner to end")

    def accept_jobs(self):
        """Start the web service, make a user for it, and serve `FILES_URL`."""
        self.sandbox.start("files", self.sandbox.python, Path(__file__).with_name("input_files.py"))
        self.sandbox.run("/usr/share/arc/arc-arex-ws-start")
        self.make_user()

    def make_user(self):
        """Make the user who submits jobs, and wait for the web service."""
        self.sandbox.shell(
            "arcctl test-ca usercert -n tester --no-auth; arcproxy", cwd="/run/home", env=_CLIENT
        )
        self.sandbox.wait_until(f"ss -ltn | grep -q :{self.port}", "A-REX's web service")

    def submit(self, *jobs, xrsl=""):
        """Return the jobs' ids. A job is a shell command, followed by the URLs of its input files.

        A job's standard output is kept, for `output`. `xrsl` is added to each description.
        """
        interface = "arcrest" if self.is_arc7 else "emies"
        endpoint = f"https://{HOST}:{self.port}/arex"
        target = ["-C", endpoint, "-T", interface, "-Q", "NONE", "-t", "120"]
        jobids = []
        for command, *urls in jobs:  # One at a time, since A-REX 7.0.0 refuses a bulk submission.
            inputs = "".join(f'("in{index}" "{url}")' for index, url in enumerate(urls))
            self.sandbox.write(
                "/run/home/job.xrsl",
                f'&(executable="/bin/sh")(arguments="-c" "{command}")(stdout="out")'
                '(jobName="private-name")(queue="main")(wallTime="30")(memory="500")'
                + xrsl
                + (f"(inputFiles={inputs})" if urls else ""),
            )
            said = self.sandbox.run("arcsub", *target, "job.xrsl", cwd="/run/home", env=_CLIENT)
            url, jobid = re.search(r"jobid: (\S*/(\w+))", said.stdout).groups()
            self._urls[jobid] = url
            jobids.append(jobid)
        return jobids

    def as_user(self, program, jobid):
        """Run one of ARC's client programs on a job, such as `arcresume`."""
        self.sandbox.run(program, self._urls[jobid], cwd="/run/home", env=_CLIENT)

    def cancel(self, jobid):
        self.sandbox.run("/usr/lib/arc/gm-jobs", "-c", "/run/arched-arex.cfg", "-k", jobid)

    def clean(self, jobid):
        self.sandbox.run("/usr/lib/arc/gm-jobs", "-c", "/run/arched-arex.cfg", "-r", jobid)

    def wait_for_state(self, state, *jobids, seconds=600):
        """`state` may name several, as in `INLRMS|FINISHED`."""
        for jobid in jobids:
            reached = f"grep -Eqsx '{state}' {CONTROLDIR}/*/*{jobid}.status"
            self.sandbox.wait_until(reached, f"job {jobid} to reach {state}", seconds)

    def control_file(self, jobid, kind):
        """The text of a job's file in the control directory, such as `errors`, or `None`."""
        nested = f"jobs/{jobid[:3]}/{jobid[3:6]}/{jobid[6:9]}/{jobid[9:]}/"
        path = self.sandbox.path(
            f"{CONTROLDIR}/{nested if self.is_arc7 else f'job.{jobid}.'}{kind}"
        )
        return path.read_text() if path.exists() else None

    def output(self, jobid):
        return self.sandbox.path(f"/var/spool/arc/sessiondir/{jobid}/out").read_text()

    def jobs(self):
        """How many jobs are in each state, according to ARC's `gm-jobs`."""
        summary = self.sandbox.run("/usr/lib/arc/gm-jobs", "-c", "/run/arched-arex.cfg").stdout
        return {state: int(n) for state, n in re.findall(r"^ ([A-Z]+): (\d+) \(", summary, re.M)}

    def run(self, program, *args, **options):
        """Run one of our commands on the compute element, where it finds /etc/arc.conf."""
        return self.sandbox.run(self.sandbox.python, "-m", program, *args, **options)
