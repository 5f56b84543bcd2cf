"""Grid Engine with one host of two slots, from Debian's packages.

They are unpacked under the peers and laid over /usr, as installing them brings in a mail server.
"""

from tests.interop.rigs.sandbox import HOST
from tests.support.commands import PEERS

BIN = "/usr/lib/gridengine"
SGE_ROOT = "/var/spool/sge"
ENVIRONMENT = {"SGE_ROOT": SGE_ROOT, "SGE_CELL": "default", "PATH": f"{BIN}:/usr/bin:/bin"}

_BOOTSTRAP = f"""\
admin_user none
default_domain none
ignore_fqdn false
spooling_method berkeleydb
spooling_lib libspoolb
spooling_params {SGE_ROOT}/db
binary_path {BIN}
qmaster_spool_dir {SGE_ROOT}/qmaster
security_mode none
listener_threads 2
worker_threads 2
scheduler_threads 1
"""

_SET_UP = f"""
mount -t overlay -o lowerdir={PEERS}/gridengine/usr:/usr none /usr
# The address that a client connects from must resolve to its name.
echo 127.0.0.1 {HOST} {HOST.split(".")[0]} > /etc/hosts
mkdir -p $SGE_ROOT/db $SGE_ROOT/qmaster/job_scripts /var/spool/gridengine/execd
echo {HOST} > $SGE_ROOT/default/common/act_qmaster
share=/usr/share/gridengine
spoolinit berkeleydb libspoolb $SGE_ROOT/db init
sed -E 's/^(min_[ug]id) .*/\\1 0/' $share/default-configuration > global
spooldefaults configuration global
spooldefaults complexes $share/util/resources/centry
spooldefaults usersets $share/util/resources/usersets
spooldefaults managers root
sge_qmaster
"""

_ADD_QUEUE = f"""
qconf -as {HOST}
qconf -ssconf | sed -E 's/^(schedule_interval) .*/\\1 0:0:1/' > scheduler
qconf -Msconf scheduler
qconf -sq | sed -E 's/^(qname) .*/\\1 main/; s/^(hostlist) .*/\\1 {HOST}/; s/^(slots) .*/\\1 2/
    s/^(load_thresholds|pe_list) .*/\\1 NONE/' > queue
qconf -Aq queue
sge_execd
"""


def start_gridengine(sandbox):
    """Return once `qsub` takes jobs."""
    sandbox.write(f"{SGE_ROOT}/default/common/bootstrap", _BOOTSTRAP)
    sandbox.shell(_SET_UP, env=ENVIRONMENT, cwd="/run/home")
    sandbox.wait_until("qconf -sh", "sge_qmaster", env=ENVIRONMENT)
    sandbox.shell(_ADD_QUEUE, env=ENVIRONMENT, cwd="/run/home")
