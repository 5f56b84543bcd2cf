"""From installing the packages, through a reboot, to purging them."""

import mailbox

import pytest

from tests.arc7.packaged import NAMES, install, rows, run_job, typed, wait_for_accounting
from tests.booted.steps import (
    AS_READER,
    URL,
    assert_stored_once,
    disk_that_fills,
    fire,
    start_store,
    wait_for_store,
)
from tests.interop.rigs.arex import PERFLOGDIR
from tests.interop.rigs.sandbox import HOST
from tests.support.commands import wait_for

pytestmark = pytest.mark.timeout(900)

USERS = ("site", "central")
SCHEDULED = ("systemdata", "perforator", "perflog-refresh")

START_POSTFIX = f"""
postconf -e inet_interfaces=loopback-only inet_protocols=ipv4 default_transport=error \\
    myhostname={HOST} mydestination={HOST}
useradd site
useradd central
systemctl enable --now postfix
"""


def told_of_the_disk(guest, user):
    """The first word of each subject."""
    path = guest.path(f"/var/mail/{user}")
    subjects = [mail["Subject"] for mail in mailbox.mbox(path)] if path.exists() else []
    return [subject.partition(":")[0] for subject in subjects if "/scratch" in subject]


def running(guest):
    listed = guest.shell("systemctl list-units --plain --no-legend 'perf*' 'systemdata*'")
    return {line.split()[0] for line in listed.splitlines()}


def test_installing_starts_nothing(guest, ce):
    assert typed(guest, "ps", "-p", 1, "-o", "comm=") == "systemd\n"
    install(guest)
    assert running(guest) == set()


def test_the_store_serves_from_its_sandbox(guest):
    start_store(guest)
    status = guest.path(f"/proc/{guest.unit('perfstore', 'MainPID')}/status").read_text()
    assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
    assert rows(guest, "perfstore", "hosts", *AS_READER) == []


def test_enable_starts_the_timers_and_arcs_unit_loads_the_hook(guest, ce):
    print(typed(guest, "perforator", "enable", "--url", URL))
    for name in SCHEDULED:
        assert guest.unit(f"{name}.timer", "NextElapseUSecRealtime")
    guest.shell("systemctl restart arc-arex")
    assert "A-REX needs no restart." in typed(guest, "perforator", "enable")

    jobid = run_job(ce)
    wait_for_accounting(ce, jobid)
    fire(guest, *SCHEDULED)
    assert list(guest.path(PERFLOGDIR).glob("cache/*/archive/*.pack"))
    stored = {record["metric"] for record in rows(guest, "perfstore", "records", *AS_READER)}
    assert {"loadavg", "infosysphase", "UNDEFINED-ACCEPTED", "jobturnaround"} <= stored
    for source in (AS_READER, ["--local"]):
        assert [job["jobid"] for job in rows(guest, "perfstore", "jobs", *source)] == [jobid]


@pytest.mark.parametrize("disk", ["/srv/big", "/home/big"])
def test_the_archive_may_be_linked_elsewhere(guest, disk):
    guest.shell(f"""
        systemctl stop perfstore
        mkdir {disk}
        mv "$(realpath /var/lib/perfstore/archive)" {disk}/archive
        ln -sfn {disk}/archive /var/lib/perfstore/archive
        systemctl start perfstore
        perflog log app moved 1s to={disk}
    """)
    wait_for_store(guest)
    fire(guest, "perforator")
    assert rows(guest, "perfstore", "records", *AS_READER, "--where", f'to = "{disk}"')


def test_the_schedule_and_the_store_each_mail_an_incident_and_its_end(guest):
    guest.shell(START_POSTFIX)
    with guest.path("/etc/perfstore/receivers").open("a") as receivers:
        print(f"mailto://localhost?from=perfstore@{HOST}&to=central@{HOST}", file=receivers)
    print(typed(guest, "perforator", "enable", "--mail", f"site@{HOST}"))
    guest.run("perforator", "check", "--send-test", status=None)
    guest.wait_until("test -s /var/mail/site", "the test message")
    for _, wanted in zip(disk_that_fills(guest), ([], ["CRITICAL"], ["CRITICAL", "ENDED"])):
        fire(guest, "perforator", "perflog-refresh")
        for user in USERS:
            wait_for(
                lambda u=user, w=wanted: told_of_the_disk(guest, u) == w, f"{user}'s {wanted}", 120
            )


def test_everything_comes_back_after_a_reboot(guest):
    guest.reboot()
    wait_for_store(guest)
    assert running(guest) >= {"perfstore.service", *(f"{name}.timer" for name in SCHEDULED)}
    said = typed(guest, "perforator", "enable")
    assert said.startswith("Nothing to change.") and "A-REX needs no restart." in said
    fire(guest, *SCHEDULED)
    assert_stored_once(guest, AS_READER, ["--local"])
    guest.wait_until("mailq | grep -q 'is empty'", "Postfix")
    assert [told_of_the_disk(guest, user) for user in USERS] == [["CRITICAL", "ENDED"]] * 2


def test_a_purge_leaves_no_unit_and_arc_still_starts(guest, ce):
    guest.shell("systemctl start arc-arex arc-arex-ws systemdata.timer")
    typed(guest, "dpkg", "--remove", *NAMES)
    assert running(guest) == set()
    typed(guest, "dpkg", "--purge", *NAMES)
    ours = ("-name", "perf*", "-o", "-name", "*perflog*", "-o", "-name", "systemdata*")
    assert typed(guest, "find", "/etc/systemd", "/usr/lib/systemd", *ours) == ""
    guest.reboot()
    ce.make_user()
    run_job(ce)
    assert running(guest) == set()
    assert list(guest.path("/home/big/archive").glob("*.pack"))
