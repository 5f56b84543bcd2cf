"""A pip install of the last release, set up by its manual, gives way to the packages."""

import subprocess
import sys
from collections import Counter

import pytest

from tests.arc7.packaged import (
    CRON_FILE,
    install,
    needs_packages,
    rows,
    run_cron_jobs,
    run_job,
    typed,
    wait_for_accounting,
)
from tests.interop.rigs.arex import Arex
from tests.interop.rigs.sandbox import HOST
from tests.interop.rigs.slurm import start_slurm
from tests.support.releases import LAST, released_tree

pytestmark = [pytest.mark.timeout(1800), needs_packages]

OLD = "/opt/arc-perflog"
URL = f"https://{HOST}:9443"
BLOCK = f"[custom:perflog]\nenable_perflog_reporting = yes\nperflog_url = {URL}\n"
AS_READER = [
    *("--url", URL, "--cert", "/run/home/client-tester-cert.pem"),
    *("--key", "/run/home/client-tester-key.pem"),
]

BY_THE_OLD_MANUAL = f"""
python3 -m venv {OLD}
{OLD}/bin/pip install --quiet --no-index --find-links "$1" 'arc-perflog[store]'
echo '. {OLD}/share/arc-perflog/etc/arc-arex.sh' >> /etc/default/arc-arex
{OLD}/bin/perforator setup cron > {CRON_FILE}

useradd --system --shell /usr/sbin/nologin perfstore
install -d /etc/perfstore
install -d -m 0750 -o perfstore /var/lib/perfstore
install -m 0644 {OLD}/share/arc-perflog/etc/perfstore/readers /etc/perfstore/
install -m 0644 /etc/grid-security/hostcert.pem /etc/perfstore/
install -m 0640 -g perfstore /etc/grid-security/hostkey.pem /etc/perfstore/
echo /DC=org/DC=nordugrid/DC=ARC/O=TestCA/CN=tester >> /etc/perfstore/readers
"""

SERVE = """
echo $$ > /run/perfstore.pid
exec setpriv --reuid perfstore --regid perfstore --init-groups "$1" serve \\
    --data /var/lib/perfstore --listen 127.0.0.2:9443 --readers /etc/perfstore/readers \\
    --cert /etc/perfstore/hostcert.pem --key /etc/perfstore/hostkey.pem \\
    --ca-dir /etc/grid-security/certificates
"""


@pytest.fixture(scope="session")
def old_wheels(tmp_path_factory):
    """The last release and its libraries. Only this fixture uses the network."""
    wheels, pip = tmp_path_factory.mktemp("wheels"), [sys.executable, "-m", "pip", "--quiet"]
    source = released_tree(LAST, tmp_path_factory.mktemp("release"))
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", wheels, source], check=True)
    (wheel,) = wheels.iterdir()
    for_debian = ["--python-version", "3.13", "--only-binary", ":all:", "--dest", wheels]
    subprocess.run([*pip, "download", *for_debian, f"{wheel}[store]"], check=True)
    return wheels


def start_store(sandbox, program):
    process = sandbox.start("perfstore", "sh", "-c", SERVE, "-", program, cwd="/")
    sandbox.wait_until("ss -ltn | grep -q :9443", "the store")
    return process


def counted(records):
    return Counter(
        (each["time"], each["metric"], frozenset(each["params"].items()), each["value"])
        for each in records
    )


def test_an_upgrade_loses_and_doubles_nothing(old_wheels, sandbox):
    def log(prefix, number):
        typed(sandbox, f"{prefix}/bin/perflog", "log", "app", "numbered", f"{number}s")

    start_slurm(sandbox)
    ce = Arex(sandbox, "slurm", extra=BLOCK)
    typed(sandbox, "bash", "-euc", BY_THE_OLD_MANUAL, "-", old_wheels)
    store = start_store(sandbox, f"{OLD}/bin/perfstore")
    ce.start()
    ce.accept_jobs()

    # At the upgrade some records are in the store, some in the spool, and some in live files.
    jobs = [run_job(ce)]
    log(OLD, 1)
    run_cron_jobs(sandbox)
    sandbox.shell("kill $(cat /run/perfstore.pid)")
    store.wait(120)
    log(OLD, 2)
    typed(sandbox, f"{OLD}/bin/perforator", status=75)
    log(OLD, 3)

    arcconf = sandbox.path("/etc/arc.conf").read_text()
    install(sandbox)
    start_store(sandbox, "/usr/bin/perfstore")
    said = typed(sandbox, "/usr/bin/perforator", "enable")
    print(said)
    assert f"takes uploads from {HOST}" in said and "A-REX needs a restart" in said
    assert sandbox.path("/etc/arc.conf").read_text() == arcconf
    typed(sandbox, "grep", "-r", OLD, "/etc/", status=1)

    jobs.append(run_job(ce))  # A-REX still has the old hook.
    run_cron_jobs(sandbox)
    ce.stop()
    ce.start()
    typed(sandbox, "rm", "-r", OLD)
    jobs.append(run_job(ce))
    wait_for_accounting(ce, jobs[-1])
    log("/usr", 4)
    run_cron_jobs(sandbox)
    assert typed(sandbox, "perforator", "status").startswith("OK")
    ce.stop()
    typed(sandbox, "perforator")

    stored = rows(sandbox, "perfstore", "records", *AS_READER)
    assert counted(stored) == counted(rows(sandbox, "perflog", "show"))
    assert sorted(each["value"] for each in stored if each["metric"] == "numbered") == [1, 2, 3, 4]
    for metric in ("UNDEFINED-ACCEPTED", "jobturnaround"):
        seen = [each["params"]["jobid"] for each in stored if each["metric"] == metric]
        assert sorted(seen) == sorted(jobs)
