"""A small site on ARC 7, with a handle for each thing that can break there.

It has a Slurm of three nodes or an HTCondor pool, two storage hosts, and a store to publish to.
"""

from tests.arc7.condor import USER, start_condor
from tests.interop.rigs.arex import FILES_URL, PERFLOGDIR, Arex
from tests.interop.rigs.input_files import FAULTS
from tests.interop.rigs.sandbox import HOST
from tests.interop.rigs.slurm import start_slurm
from tests.support.commands import ROOT

NODES = ("wn1.example.org", "wn2.example.org", "wn3.example.org")
STORAGE = ("se1.example.org", "se2.example.org")
VO = "atlas"

#: A job's command. It waits while the site is held, and then runs its node's copy of a program.
PAYLOAD = "/run/site/payload"
_PAYLOAD = """#!/bin/sh
while test -e /run/site/held; do sleep 0.5; done
test -e /run/site/broken/"$(hostname)" && exec /run/site/missing
echo result > result
"""


def url(storage, name="1.dat"):
    return FILES_URL.replace("127.0.0.1", storage) + f"/{name}"


class Site:
    """It takes jobs as soon as it is made. `options` are added to our block of arc.conf.

    `slurm` is added to slurm.conf. With no `store`, nothing of ours is set up.
    """

    def __init__(
        self, sandbox, store=None, authority=None, lrms="slurm", cpus=1, options="", slurm=""
    ):
        self.sandbox, self.store = sandbox, store
        sandbox.shell(f"echo 127.0.0.1 {' '.join(STORAGE)} >> /etc/hosts")
        sandbox.shell("mkdir -m 755 /run/site /run/site/broken")
        sandbox.write(PAYLOAD, _PAYLOAD, 0o755)
        if lrms == "slurm":
            start_slurm(sandbox, slurm, nodes=[node.partition(".")[0] for node in NODES], cpus=cpus)
        else:
            start_condor(sandbox)
        blocks = f"forcedefaultvoms = {VO}\n"  # This continues the queue's block.
        if store:
            credential = authority.host(HOST)
            blocks += (
                f"{(ROOT / 'etc/arc.conf').read_text()}perflog_url = {store.url}\n"
                f"perflog_cert = {credential.cert}\nperflog_key = {credential.key}\n"
                f"perflog_cert_dir = {authority.ca_dir}\n{options}\n"
            )
        self.ce = Arex(sandbox, lrms, extra=blocks, **({} if lrms == "slurm" else {"user": USER}))
        if store:
            self.ce.switch_on_writers()
            self.ce.run("systemdata")
        self.ce.start()
        self.ce.accept_jobs()

    def submit(self, command=PAYLOAD, source=None, destination=None, xrsl=""):
        """Return the job's id. It fetches a file from the host `source`, past the cache."""
        if source:
            xrsl += f'(inputFiles=("in" "{url(source)}" "cache=no"))'
        if destination:
            xrsl += f'(outputFiles=("result" "{url(destination, "private-result")}"))'
        return self.ce.submit([command], xrsl=xrsl)[0]

    def hold_jobs(self, held=True):
        """While they are held, jobs that run `PAYLOAD` stay on their nodes."""
        self._switch("/run/site/held", held)

    def break_node(self, node, broken=True):
        """`PAYLOAD` ends with 127 there, as when a node has lost its software area."""
        self._switch(f"/run/site/broken/{node}", broken)

    def set_storage(self, storage, status=200, seconds=0):
        """Have each request to that host wait, and then fail unless `status` is 200."""
        self.sandbox.write(f"{FAULTS}/next", f"{status} {seconds}")
        self.sandbox.shell(f"mv {FAULTS}/next {FAULTS}/{storage}")

    def set_partition(self, state):
        self.sandbox.run("scontrol", "update", "PartitionName=main", f"State={state}")

    def freeze_arex(self, frozen=True):
        self.sandbox.shell(f"kill -{'STOP' if frozen else 'CONT'} $(cat /run/arched-arex.pid)")

    def sample(self):
        self.ce.run("systemdata")

    def publish(self):
        self.ce.run("perforator")

    def record_end(self, jobid, ends=1):
        """Sample until the job's end is recorded. A resumed job has several `ends`."""
        self.ce.wait_for_state("FINISHED", jobid)
        ended = f"grep -hs 'jobturnaround.*jobid={jobid}' {PERFLOGDIR}/arex.perflog | wc -l"
        self.sandbox.wait_until(
            f"test $({ended}) = {ends} || {{ {self.sandbox.python} -m systemdata; false; }}",
            f"the records of job {jobid}",
        )

    def _switch(self, path, on):
        self.sandbox.run(*(["touch"] if on else ["rm", "-f"]), path)
