"""What the tests of a booted system have in common."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from tests.arc7.packaged import rows
from tests.interop.rigs.arex import PERFLOGDIR
from tests.interop.rigs.sandbox import HOST
from tests.support import manual
from tests.support.commands import wait_for

URL = f"https://{HOST}:8443"
AS_READER = ("--url", URL, "--cert", "/etc/reader/cert.pem", "--key", "/etc/reader/key.pem")

_MAKE_READER = """
install -D -m 0644 /run/home/client-tester-cert.pem /etc/reader/cert.pem
install -m 0640 -g nagios /run/home/client-tester-key.pem /etc/reader/key.pem
echo /DC=org/DC=nordugrid/DC=ARC/O=TestCA/CN=tester >> /etc/perfstore/readers
"""


def start_store(guest):
    guest.shell(_MAKE_READER + manual.block("systemctl enable --now perfstore"), cwd="/")
    wait_for_store(guest)


def wait_for_store(guest):
    guest.wait_until("ss -ltn | grep -q :8443", "the store")


def fire(guest, *names):
    """Have each timer go off now, and return once its service has ended well."""
    for name in names:
        _fire(guest, f"{name}.timer", f"{name}.service")


def _fire(guest, timer, service):
    assert guest.unit(timer, "ActiveState") == "active"
    began = "ExecMainStartTimestampMonotonic"
    before = guest.unit(service, began)
    soon = "[Timer]\nOnActiveSec=1ms\nAccuracySec=1ms\nRandomizedDelaySec=0\n"
    guest.write(f"/run/systemd/system/{timer}.d/soon.conf", soon)
    guest.shell(f"systemctl daemon-reload; systemctl restart {timer}")
    wait_for(lambda: guest.unit(service, began) != before, f"{timer} to go off")
    guest.wait_until(f"! systemctl is-active {service} | grep -qx activating", service, 300)
    guest.shell(f"rm /run/systemd/system/{timer}.d/soon.conf; systemctl daemon-reload")
    assert guest.unit(service, "ExecMainStatus") == "0", guest.logs()


def disk_that_fills(guest):
    """Write the past of /scratch in three parts, and after each yield whether it is full."""
    now, size = datetime.now(UTC), 10**12
    for first, end, free in ((-8 * 24 * 60, -40, size // 2), (-40, -25, 0), (-25, 0, size // 2)):
        sample = (
            "infosys, -, -, infosysphase, phase=all, 1 s",
            f"sysinfo, -, -, diskfree, path=/scratch;role=session, {free} B",
            f"sysinfo, -, -, diskused, path=/scratch;role=session, {size - free} B",
        )
        with guest.path(f"{PERFLOGDIR}/app.perflog").open("a") as file:
            for minute in range(first, end, 5):
                time = now + timedelta(minutes=minute)
                file.writelines(f"{time:%FT%T}Z, {HOST}, -, {record}\n" for record in sample)
        yield not free


def assert_stored_once(guest, *sources):
    """Stop all that writes, publish the rest, and compare each source with the host's files."""
    guest.shell("systemctl stop arc-arex arc-arex-ws systemdata.timer systemdata.service")
    fire(guest, "perforator")
    written = _counted(rows(guest, "perflog", "show"))
    assert written
    for source in sources:
        assert _counted(rows(guest, "perfstore", "records", *source)) == written


def _counted(records):
    return Counter(
        (each["time"], each["metric"], frozenset(each["params"].items()), each["value"])
        for each in records
    )
