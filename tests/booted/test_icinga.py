"""Icinga 2 runs our checks as its own user, set up by the manual's lines. It opens no port."""

import pytest

from tests.arc7.packaged import install, typed
from tests.booted.steps import URL, disk_that_fills, fire, start_store
from tests.interop.rigs.sandbox import HOST
from tests.support import manual
from tests.support.commands import wait_for

pytestmark = pytest.mark.timeout(900)

RESULTS = "/var/spool/icinga2/perfdata"
AS_MONITOR = ("runuser", "-u", "nagios", "--")
INCIDENTS = ("ARC incidents", "ARC incidents at the store")

# Icinga takes orders through a pipe, and writes each result as a line in RESULTS.
HOST_AND_WRITER = f"""
object Host "{HOST}" {{
  check_command = "dummy"
  vars.arc = true
}}
object PerfdataWriter "results" {{
  service_format_template = "$service.name$\\t$service.state$\\t$service.output$"
  rotation_interval = 2s
}}
object ExternalCommandListener "commands" {{}}
"""


def check(guest, service):
    """The service's state and output, from a check that begins now."""
    for file in guest.path(RESULTS).glob("service*"):
        file.unlink()
    order = f"[1] SCHEDULE_FORCED_SVC_CHECK;{HOST};{service};1\n"
    guest.path("/run/icinga2/cmd/icinga2.cmd").write_text(order)
    found = f"grep -hsP '^{service}\\t' {RESULTS}/service*"
    guest.wait_until(found, f"Icinga to check {service}", 80)
    return guest.shell(found).rstrip().split("\t")[1:]


@pytest.fixture(scope="module", autouse=True)
def icinga(guest, ce):
    install(guest)
    start_store(guest)
    typed(guest, "perforator", "enable", "--url", URL)
    guest.shell("systemctl restart arc-arex")
    fire(guest, "systemdata", "perforator")
    guest.shell("systemctl stop systemdata.timer perforator.timer perflog-refresh.timer")

    guest.shell("rm -r /etc/icinga2/conf.d/*; cp -p /etc/reader/{cert,key}.pem /etc/icinga2")
    guest.shell("cd /etc/icinga2; mv cert.pem reader-cert.pem; mv key.pem reader-key.pem")
    guest.shell(manual.block("/etc/sudoers.d/") + "visudo --check --strict")
    services = manual.block("apply Service").replace("store.example.org", HOST)
    on_demand = 'template Service "quiet" default { enable_active_checks = false }\n'
    guest.write("/etc/icinga2/conf.d/site.conf", HOST_AND_WRITER + on_demand + services)
    guest.shell("systemctl start icinga2")
    guest.wait_until("test -p /run/icinga2/cmd/icinga2.cmd", "Icinga")
    assert typed(guest, "ps", "-o", "user=", guest.unit("icinga2", "MainPID")) == "nagios\n"


def test_the_status_follows_arex(guest):
    state, output = check(guest, "ARC")
    assert state == "OK", output
    guest.shell("systemctl stop arc-arex")
    state, output = check(guest, "ARC")
    assert state == "CRITICAL" and "A-REX has not run" in output
    guest.shell("systemctl start arc-arex")
    wait_for(lambda: check(guest, "ARC")[0] == "OK", "the recovery")


def test_incidents_follow_a_full_disk(guest):
    for is_full in disk_that_fills(guest):
        guest.shell("systemctl start perforator")
        for service in INCIDENTS:
            state, output = check(guest, service)
            assert state == ("CRITICAL" if is_full else "OK"), output
            assert ("/scratch is full" in output) == is_full


def test_nrpes_line_is_allowed(guest):
    command = manual.block("command[check_perflog]").partition("=")[2].split()
    assert typed(guest, *AS_MONITOR, *command).startswith("OK")


@pytest.mark.parametrize(
    "command",
    [
        "perforator",
        "perforator disable",
        "perforator status --config /etc/hostname",
        "perfstore findings --nagios --local --config /etc/hostname",
        "perfstore findings --nagios --data /tmp",
        "ARC_CONFIG=/etc/hostname perforator status",
    ],
)
def test_sudo_allows_no_other_command_line(guest, command):
    refused = guest.run(*AS_MONITOR, "sudo", "-n", *command.split(), status=1, cwd="/")
    assert refused.stderr.startswith("sudo: ") and not refused.stdout
