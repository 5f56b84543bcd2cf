"""An HTCondor pool on one host, with four slots."""

import pytest

from tests.arc7.root import RELEASE
from tests.interop.rigs.sandbox import HOST

#: HTCondor takes no jobs from root or from nobody.
USER = "grid01:gridusers"

_CONFIGURATION = f"""
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
CONDOR_HOST = {HOST}
NETWORK_INTERFACE = 127.0.0.2
ENABLE_IPV6 = false
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
UID_DOMAIN = example.org
FILESYSTEM_DOMAIN = example.org
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = condor@* root@*
ALLOW_NEGOTIATOR = condor@* root@*
ALLOW_ADMINISTRATOR = condor@* root@*
NUM_CPUS = 4
MEMORY = 16000
BASE_CGROUP =
ENABLE_KERNEL_TUNING = false
RUNBENCHMARKS = false
NEGOTIATOR_INTERVAL = 5
NEGOTIATOR_CYCLE_DELAY = 2
UPDATE_INTERVAL = 10
"""


def start_condor(sandbox, extra="", spools=()):
    """Return once `USER` can run a job.

    `extra` is added to the pool's configuration, and `spools` are the directories that it needs.
    """
    if RELEASE != "trixie":
        pytest.skip(f"Debian {RELEASE} has no HTCondor")
    user, group = USER.split(":")
    sandbox.shell(f"""
        rm -f /etc/condor/config.d/*
        groupadd {group}
        useradd -g {group} -d /tmp {user}
        install -d -o condor -g condor /run/condor /run/lock/condor /var/{{log,spool}}/condor \\
            {" ".join(spools)}
    """)
    sandbox.write("/etc/condor/config.d/50-test.config", f"{_CONFIGURATION}{extra}\n")
    sandbox.start("condor", "condor_master", "-f", cwd="/")
    ready = "condor_status -af State | grep -q Unclaimed && condor_q"
    sandbox.wait_until(ready, "an HTCondor slot", seconds=300)
