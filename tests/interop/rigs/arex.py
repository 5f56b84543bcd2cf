"""A-REX in its default places, started by ARC's own scripts."""

import re
import shlex
import sys
from pathlib import Path

from tests.interop.rigs.sandbox import HOST
from tests.support.commands import ROOT, argv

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
map_to_user = testers nobody:nogroup

[lrms]
lrms = {{lrms}}
slurm_use_sacct = no
slurm_wakeupperiod = 1

[arex]
tmpdir = /var/spool/arc/tmp
wakeupperiod = 20
{{arex}}

[arex/cache]
cachedir = /var/spool/arc/cache

[arex/data-staging]
maxtransfertries = 1

[arex/ws]
wsurl = https://{HOST}:8443/arex

[arex/ws/jobs]
allowaccess = testers

[infosys]

[infosys/glue2]

[infosys/cluster]

[queue:main]

{{extra}}
"""

_CLIENT = {
    "X509_USER_CERT": "/run/home/client-tester-cert.pem",
    "X509_USER_KEY": "/run/home/client-tester-key.pem",
    "X509_USER_PROXY": "/run/home/proxy.pem",
}


class Arex:
    """A compute element, configured but not yet started. Jobs run as `nobody:nogroup`.

    `arex` adds lines to `[arex]`, and `extra` adds blocks. Stamps are in Oslo's time, so that
    ARC's unmarked local times differ from UTC.
    """

    def __init__(self, sandbox, lrms="fork", arex="", extra=""):
        self.sandbox = sandbox
        sandbox.write("/etc/arc.conf", _ARC_CONF.format(lrms=lrms, arex=arex, extra=extra))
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

    def accept_jobs(self):
        """Start the web service, make a user for it, and serve `FILES_URL`."""
        self.sandbox.start("files", sys.executable, Path(__file__).with_name("input_files.py"))
        self.sandbox.run("/usr/share/arc/arc-arex-ws-start")
        self.sandbox.shell(
            "arcctl test-ca usercert -n tester --no-auth; arcproxy", cwd="/run/home", env=_CLIENT
        )
        self.sandbox.wait_until("ss -ltn | grep -q :8443", "A-REX's web service")

    def submit(self, *jobs):
        """Each job is a shell command, followed by the URLs of its input files."""
        for number, (command, *urls) in enumerate(jobs):
            inputs = "".join(f'("in{index}" "{url}")' for index, url in enumerate(urls))
            self.sandbox.write(
                f"/run/home/{number}.xrsl",
                f'&(executable="/bin/sh")(arguments="-c" "{command}")(queue="main")(wallTime="30")'
                + (f"(inputFiles={inputs})" if urls else ""),
            )
        files = [f"{number}.xrsl" for number in range(len(jobs))]
        target = ["-C", f"https://{HOST}:8443/arex", "-T", "emies", "-Q", "NONE", "-t", "120"]
        self.sandbox.run("arcsub", *target, *files, cwd="/run/home", env=_CLIENT)

    def jobs(self):
        """How many jobs are in each state, according to ARC's `gm-jobs`."""
        summary = self.sandbox.run("/usr/lib/arc/gm-jobs", "-c", "/run/arched-arex.cfg").stdout
        return {state: int(n) for state, n in re.findall(r"^ ([A-Z]+): (\d+) \(", summary, re.M)}

    def run(self, program, *args, **options):
        """Run one of our commands on the compute element, where it finds /etc/arc.conf."""
        return self.sandbox.run(*argv(program, *args), **options)
