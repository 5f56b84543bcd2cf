"""Slurm with one node of four CPUs, and the partition `main`."""

from tests.interop.rigs.sandbox import HOST

NODE = HOST.split(".")[0]

_CONFIGURATION = f"""
ClusterName=perflog
SlurmctldHost={NODE}(127.0.0.2)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MessageTimeout=60
ReturnToService=2
NodeName={NODE} NodeAddr=127.0.0.2 CPUs=4 RealMemory=4000
PartitionName=main Nodes={NODE} Default=YES MaxTime=60 State=UP
"""


def start_slurm(sandbox, extra=""):
    """Return once `sbatch` can run a job. `extra` is added to slurm.conf, as for an `Epilog`."""
    sandbox.write("/etc/slurm/slurm.conf", f"{_CONFIGURATION}{extra}\n")
    if " 22." not in sandbox.run("sinfo", "--version").stdout:  # Later ones look for systemd.
        sandbox.write("/etc/slurm/cgroup.conf", "CgroupPlugin=disabled\n")
    sandbox.shell("""
        mkdir /run/munge /var/spool/slurmctld /var/spool/slurmd
        (umask 077; head -c 128 /dev/urandom > /run/munge/key)
    """)
    files = ["--key-file", "/run/munge/key", "--seed-file", "/run/munge/seed"]
    sandbox.start("munged", "munged", "--foreground", *files)
    sandbox.wait_until("munge -n </dev/null", "munged")
    sandbox.start("slurmctld", "slurmctld", "-D")
    sandbox.start("slurmd", "slurmd", "-D")
    sandbox.wait_until("sinfo -h -o %t | grep -qx idle", "an idle Slurm node")
