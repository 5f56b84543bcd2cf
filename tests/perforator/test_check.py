import subprocess
import time
from email.utils import formatdate

import pytest

from tests.support.commands import argv, run
from tests.support.front import answer


def check(site, status):
    """The lines that `perforator check` prints, each with single spaces."""
    printed = site.perforator("check", status=status).stdout
    return "".join(" ".join(line.split()) + "\n" for line in printed.splitlines())


def use(site, credential):
    site.configure(perflog_cert=credential.cert, perflog_key=credential.key)


def test_a_sound_host_passes_every_step_and_nothing_changes(site):
    site.write()
    before = site.tree()
    found = check(site, 0)
    for topic in ("configuration", "directory", "certificate", "key", "CA directory", "clock"):
        assert f"ok {topic} " in found
    assert f"ok store {site.store.url} takes uploads from {site.name}\n" in found
    assert "has no CRL, so a revoked store would go unnoticed; run fetch-crl" in found
    assert site.tree() == before


def test_every_fault_of_the_configuration_is_given_with_its_remedy(site):
    site.configure(
        "enable_perflog_reportng = yes\nperflog_group = x\nx509_host_key = /k\n"
        "[custom:perflogs]\nperflog_url = https://x\n[common/perflog]\nperflogdir = /d\n"
        "[arex]\nnot an option\n",
        perflog_keepdays=3,
        colour="blue",
        perflog_max_size="big",
        enable_perflog_reporting="no",
    )
    found = check(site, 2)
    for expected in (
        "no option perflog_keepdays; did you mean perflog_keep_days?",
        "no option enable_perflog_reportng; did you mean enable_perflog_reporting?",
        "no option colour; remove it",
        "perflog_url is not read from [custom:perflogs]; move it to [custom:perflog]",
        "perflog_max_size = big: must be a size",
        "line skipped",
        "refuse to start with perflog_group in [common]",
        "warning switch switched off",
    ):
        assert expected in found
    assert found.count("FAILED") == 5


def test_a_named_file_that_is_missing_fails(tmp_path):
    found = run("perforator", "check", "--config", tmp_path / "nothing", status=2).stdout
    assert "No such file" in found


def test_no_url_is_a_note(site):
    site.configure(perflog_url=None)
    assert "note store there is no perflog_url" in check(site, 0)


def test_it_goes_on_past_a_failure(site, tmp_path):
    site.directory.chmod(0o777)
    site.configure(perflog_key=site.store.reader.key, perflog_cert_dir=tmp_path)
    failed = [line for line in check(site, 1).splitlines() if line.startswith("FAILED")]
    assert len(failed) == 3
    for line, remedy in zip(failed, ("chmod it to 0750", "use the key that", "install the IGTF")):
        assert remedy in line


def test_a_planted_link_fails(site):
    (site.directory / "arex.perflog").symlink_to("nowhere")
    assert "arex.perflog: a symbolic link; remove it" in check(site, 1)


def test_a_certificate_near_its_end_and_an_open_key_are_warnings(site):
    credential = site.store.authority.issue(site.name, names=[site.name], valid_days=(-1, 5))
    credential.key.chmod(0o644)
    use(site, credential)
    found = check(site, 0)
    assert f"renew {credential.cert} before" in found and "chmod it to 0400" in found


def test_an_expired_certificate_fails_check_and_publishing_alike(site, front):
    credential = site.store.authority.issue(site.name, names=[site.name], valid_days=(-2, -1))
    use(site, credential)
    site.write()
    expected = f"the certificate {credential.cert} expired on"
    assert expected in check(site, 1)
    assert expected in site.perforator(status=1).stderr
    assert not front.requests


def test_a_personal_certificate_fails(site):
    use(site, site.store.reader)
    assert "set perflog_cert and perflog_key to the host's" in check(site, 1)


def test_a_store_that_hangs_up_means_try_later(site, front):
    front.otherwise = lambda exchange: None
    assert "that the store is running" in check(site, 75)


def test_another_server_is_no_store(site, front):
    front.otherwise = answer(200, b"<html>")
    assert "does not answer as a perfstore does" in check(site, 1)


@pytest.mark.parametrize(
    ("skew", "verdict", "way", "status"),
    [(200, "warning", "behind", 0), (-3600, "FAILED", "ahead of", 1)],
)
def test_a_clock_that_differs_is_found(site, front, skew, verdict, way, status):
    date = formatdate(time.time() + skew, usegmt=True)
    front.otherwise = answer(200, {"upload": True}, Date=date)
    (line,) = (line for line in check(site, status).splitlines() if " clock " in line)
    assert line.startswith(verdict) and f"{way} the store's" in line


def test_an_arex_that_is_down_is_told_once_with_what_to_do(site, tmp_path):
    site.configure(f"[arex]\npidfile = {tmp_path}/none.pid\ncontroldir = {tmp_path}\n")
    lines = check(site, 0).splitlines()
    (told,) = (line for line in lines if "A-REX has" in line or "A-REX is" in line)
    assert told.startswith("critical arex-down A-REX has not run") and "systemctl restart" in told


def test_each_silent_subsystem_of_arc_is_named(site, tmp_path):
    site.configure(f"lrms = fork\n[grid-manager]\ncontroldir = {tmp_path}\n")
    found = check(site, 0)
    assert "warning ARC no timings from A-REX, data staging: ARC 5 reads its switch" in found
    assert "note ARC no timings from batch system scanner, job submission: ARC's fork" in found


def test_a_way_that_lets_questions_through_but_no_upload_fails(site, front):
    front.behind, front.script = None, [answer(200, {"upload": True})]
    front.otherwise = answer(405)
    assert "FAILED store " + front.url + " answered 405" in check(site, 1)


def test_a_pause_that_the_store_asked_for_is_told(site, front):
    front.script = [answer(503, Retry_After=3600)]
    site.write()
    site.publish()
    assert "warning store it has asked not to be called" in check(site, 0)


@pytest.mark.parametrize(
    ("mount", "cause"),
    [
        ("mount -t tmpfs -o ro,mode=750 none $0", "Read-only file system"),
        ("mount -t tmpfs -o size=4k,mode=750 none $0; echo > $0/full", "; make room"),
        ("mount -t tmpfs -o mode=700 none $0/spool", "spool is a mount"),
    ],
)
def test_a_directory_that_a_run_could_not_use_fails(site, mount, cause):
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"]).returncode:
        pytest.skip("no private mounts here")
    site.configure(perflog_url=None)
    command = argv("perforator", "check", "--config", site.arcconf)
    script = [*private, "sh", "-ec", f'{mount}; exec "$@"', site.directory, *command]
    result = subprocess.run(script, capture_output=True, text=True)
    assert result.returncode == 1 and cause in result.stdout


def test_under_arcs_system_policy_no_ca_directory_is_needed(site):
    site.configure("x509_cert_policy = system\nx509_cert_dir = /nonexistent", perflog_cert_dir=None)
    found = check(site, 1)
    assert "the system's CAs" in found and "FAILED CA" not in found
    assert "is not trusted" in found  # The test's own CA is not among them.
    site.configure("x509_cert_policy = system", perflog_cert_dir=site.store.authority.ca_dir)
    check(site, 0)


def test_a_zone_with_no_name_is_a_warning(site, monkeypatch):
    monkeypatch.setenv("TZ", "XYZ-5:17")
    assert "warning time zone this host's zone has no name, so it is sent as +05:17" in check(
        site, 0
    )
    site.configure(perflog_timezone="Europe/Oslo")
    assert "time zone" not in check(site, 0)
