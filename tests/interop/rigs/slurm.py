"""Slurm with the partition `main`, on this host alone or on several nodes that it plays."""

from tests.interop.rigs.sandbox import HOST

NODE = HOST.split(".")[0]

_CONFIGURATION = f"""
ClusterName=perflog
SlurmctldHost={NODE}(127.0.0.2)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd/%n
SlurmdPidFile=/run/slurmd-%n.pid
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
"""


def start_slurm(sandbox, extra="", nodes=(NODE,), cpus=4):
    """Return once `sbatch` can run a job. `extra` is added to slurm.conf, as for an `Epilog`."""
    lines = [
        f"NodeName={node} NodeAddr=127.0.0.2 Port={6818 + n} CPUs={cpus} RealMemory=4000"
        for n, node in enumerate(nodes)
    ]
    lines.append(f"PartitionName=main Nodes={','.join(nodes)} Default=YES MaxTime=60 State=UP")
    sandbox.write("/etc/slurm/slurm.conf", "\n".join([_CONFIGURATION, *lines, extra, ""]))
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
    for node in nodes:
        name = node + HOST.removeprefix(NODE)
        if node != NODE:
            sandbox.shell(f"echo 127.0.0.2 {name} {node} >> /etc/hosts")
        daemon = f"mkdir /var/spool/slurmd/{node}; hostname {name}; exec slurmd -D -N {node}"
        sandbox.start(f"slurmd-{node}", "unshare", "--uts", "sh", "-ec", daemon)
    idle = f"test $(sinfo -N -h -o %t | grep -cx idle) = {len(nodes)}"
    sandbox.wait_until(idle, "idle Slurm nodes")
