"""Install, use, upgrade and remove the packages, with the real dpkg and rpm.

The RPMs are installed on this Debian host, with EL's versions of Python in place of EL.
"""

import json
import re
import shlex
import shutil
from collections import namedtuple

import pytest

from tests.packages.conftest import built
from tests.support.commands import ROOT, write_arcconf

COMMANDS = ("perflog", "systemdata", "perforator", "perfstore")
NAMES = ("arc-perflog", "arc-perflog-store")
MODULES = "/usr/lib/python{}/site-packages"
EL_CAS = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
Manager = namedtuple("Manager", "install remove")

IMPORT_ALL = """
import importlib, pkgutil, sys
for name in sys.argv[1:]:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        importlib.import_module(module.name)
"""

# Apprise finds its services by looking through its files.
USE_LIBRARIES = """
import apprise, certifi, opensearchpy, ssl
assert apprise.Apprise.instantiate("mailto://localhost?from=a@example.org&to=b@example.org")
assert apprise.Apprise.instantiate("mmosts://example.org/token")
assert ssl.create_default_context(cafile=certifi.where()).get_ca_certs()
"""

# The store's user could not run a Python that lies in a private home directory.
OPEN_UP = """
mkdir -p /run/upper/home /run/work/home
chmod 755 /run/upper/home
mount -t overlay none "$1" -o lowerdir="$1",upperdir=/run/upper/home,workdir=/run/work/home
"""


@pytest.fixture(params=["debian12", "el9", "el10"])
def manager(request, host):
    packages = built(request.param)
    if request.param == "debian12":
        return Manager(["dpkg", "-i", *packages], ["dpkg", "--remove", *NAMES])
    for version in ("3.9", "3.12"):
        python = (ROOT / f".venv-{version}/bin/python").resolve(strict=True)
        host.run("ln", "-s", python, f"/usr/bin/python{version}")
    for directory in python.parents:
        if not directory.stat().st_mode & 1:
            host.run("bash", "-euc", OPEN_UP, "-", directory)
    # python3-dateutil is the one library that the RPMs do not bring.
    modules = MODULES.format({"el9": "3.9", "el10": "3.12"}[request.param])
    for library in ROOT.glob(".venv-3.9/lib/*/site-packages/[ds]*"):
        if library.name in ("dateutil", "six.py"):
            host.run("mkdir", "-p", modules)
            host.run("cp", "-r", library, modules)
    host.write(EL_CAS, host.path("/etc/ssl/certs/ca-certificates.crt").read_text())
    rpm = ["rpm", "--dbpath=/run/rpm", "--nodeps"]
    return Manager([*rpm, "-U", "--replacepkgs", "--force-debian", *packages], [*rpm, "-e", *NAMES])


def files(host, *places):
    return set(host.run("find", *places, "!", "-type", "d").stdout.splitlines())


def start_store(host, authority):
    """Do what the manual says, and start the unit's own command as the unit's user."""
    credential, reader = authority.host("localhost", "127.0.0.1"), authority.person("Reader")
    host.run("install", "-m644", credential.cert, "/etc/perfstore/hostcert.pem")
    host.run("install", "-m640", "-gperfstore", credential.key, "/etc/perfstore/hostkey.pem")
    shutil.copytree(authority.ca_dir, host.path("/etc/grid-security/certificates"))
    host.run("chmod", "-R", "a+rX", "/etc/grid-security")
    with host.path("/etc/perfstore/readers").open("a") as readers:
        print(reader.subject, file=readers)
    unit = host.path("/usr/lib/systemd/system/perfstore.service").read_text().replace("\\\n", "")
    user, command = (re.search(f"^{key}=(.*)", unit, re.M)[1] for key in ("User", "ExecStart"))
    as_user = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"]
    host.start("perfstore", *as_user, *shlex.split(command), cwd="/")
    host.wait_until("ss -ltn | grep -q :8443", "the store")
    return ["--url", "https://localhost:8443", "--cert", reader.cert, "--key", reader.key]


def test_from_installing_to_removing(host, manager, authority):
    before = files(host, "/run/upper/usr")
    settings = files(host, "/etc/", "/var/log", "/var/spool")
    host.run(*manager.install)

    # Nothing is switched on.
    added = files(host, "/etc/", "/var/log", "/var/spool") - settings - {"/var/log/dpkg.log"}
    lists = {f"/etc/perfstore/{name}" for name in ("readers", "bans", "robots", "receivers")}
    assert {path for path in added if not path.endswith("-")} == lists
    host.shell("systemdata; perforator; test ! -e /var/log/arc/perfdata", cwd="/")

    for command in COMMANDS:
        assert "arc-perflog" in host.run(f"/usr/bin/{command}", "--version", cwd="/").stdout
    host.run("/usr/lib/arc-perflog/bin/python", "-Ic", IMPORT_ALL, *COMMANDS[:3])
    host.run("/usr/lib/arc-perflog-store/bin/python", "-Ic", IMPORT_ALL, "perfstore")
    host.run("/usr/lib/arc-perflog-store/bin/python", "-Ic", USE_LIBRARIES)
    completing = (
        ". /usr/share/bash-completion/completions/perforator; COMP_WORDS=(perforator ch);"
        "COMP_CWORD=1; _perforator_completion perforator; echo ${COMPREPLY[@]}"
    )
    assert host.run("bash", "-c", completing, cwd="/").stdout == "check\n"
    units = [path for path in files(host, "/run/upper/usr") - before if "/systemd/system/" in path]
    assert len(units) == len(list(ROOT.glob("etc/systemd/*")))
    assert host.run("systemd-analyze", "verify", "--man=no", *units).stderr == ""

    # A record goes from a program on the system's Python to the store.
    reading = start_store(host, authority)
    element = authority.host("ce1.example.org")
    host.run("install", "-m644", element.cert, "/etc/grid-security/hostcert.pem")
    host.run("install", "-m600", element.key, "/etc/grid-security/hostkey.pem")
    write_arcconf(host.path("/etc/arc.conf"), perflog_url="https://localhost:8443")
    python = host.path("/usr/lib/arc-perflog/bin/python").readlink().name
    logging = "import perflog; perflog.get_logger('app').timing('packaged', 0.25)"
    modules = {"PYTHONPATH": MODULES.format(python.removeprefix("python"))}  # EL looks there.
    host.shell("systemdata", cwd="/")
    host.run(python, "-c", logging, env=modules, cwd="/")
    host.shell("perforator", cwd="/")
    asking = ["perfstore", "records", *reading, "--where", "metric = packaged", "--format", "json"]
    assert json.loads(host.run(*asking, cwd="/").stdout)["value"] == 0.25

    # Installing again, and removing, keep the configuration and the data.
    readers = host.path("/etc/perfstore/readers").read_text()
    host.run(*manager.install)
    assert host.path("/etc/perfstore/readers").read_text() == readers
    data = files(host, "/var/lib/perfstore/archive")
    host.run(*manager.remove)
    assert [path.read_text() for path in host.path("/etc/perfstore").glob("readers*")] == [readers]
    assert data and files(host, "/var/lib/perfstore/archive") == data
    left = files(host, "/run/upper/usr") - before
    assert [path for path in left if "perf" in path or "systemdata" in path] == []


def test_a_store_that_was_set_up_by_hand_keeps_its_lists_until_a_purge(host):
    host.write("/etc/perfstore/readers", "/CN=Reader\n")
    host.run("dpkg", "-i", built("debian12")[1])
    assert host.path("/etc/perfstore/readers").read_text() == "/CN=Reader\n"
    host.write("/var/lib/perfstore/archive/pack", "records")
    host.run("dpkg", "--purge", NAMES[1])
    assert not host.path("/etc/perfstore").exists()
    assert host.path("/var/lib/perfstore/archive/pack").read_text() == "records"


def test_a_purge_ends_the_packages_schedule_and_leaves_any_other(host):
    package, cron = built("debian12")[0], host.path("/etc/cron.d/arc-perflog")
    others = "0-59/5 * * * * root /opt/arc-perflog/bin/systemdata\n"
    host.write("/etc/cron.d/arc-perflog", others)
    host.run("dpkg", "-i", package)
    host.run("dpkg", "--purge", NAMES[0])
    assert cron.read_text() == others

    # systemd is not running here, so `enable` chooses the timers only if one is enabled.
    host.run("dpkg", "-i", package)
    host.run("systemctl", "enable", "systemdata.timer")
    write_arcconf(host.path("/etc/other.conf"))
    host.run("/usr/bin/perforator", "enable", "--config", "/etc/other.conf", cwd="/")
    assert host.run("systemctl", "is-enabled", "perforator.timer").stdout == "enabled\n"
    assert "/usr/bin/perforator --config /etc/other.conf\n" in cron.read_text()
    drop_in = host.path("/etc/systemd/system/perforator.service.d/arc-perflog.conf")
    assert "/etc/other.conf" in drop_in.read_text()
    host.run("dpkg", "--purge", NAMES[0])
    assert not cron.exists()
    units = host.run("find", "/etc/systemd/system").stdout
    assert "perforator" not in units and "systemdata" not in units
