"""`perforator enable`, `status` and `disable` from a checkout, beside a real A-REX."""

from pathlib import Path

from tests.interop.rigs.arex import Arex
from tests.interop.rigs.back_end import MIRROR


def test_arex_starts_with_what_enable_wrote_and_status_follows_it(sandbox):
    ce = Arex(sandbox)
    arcconf = sandbox.path("/etc/arc.conf").read_text()
    assert "A-REX is not running" in ce.run("perforator", "enable").stdout
    ce.start()  # ARC's validator runs first.
    said = ce.run("perforator", "enable").stdout
    assert said.startswith("Nothing to change.")
    assert "A-REX is writing" in said and "A-REX needs no restart." in said

    sandbox.shell(f"echo '# An earlier release' >> {MIRROR}/perflog/scan.sh")
    assert "take up this release's hooks" in ce.run("perforator", "enable").stdout

    def reasons():
        return ce.run("perforator", "status", status=None).stdout

    assert "A-REX" not in reasons().splitlines()[0]
    sandbox.shell("kill -STOP $(cat /run/arched-arex.pid)")
    assert "Its process is suspended" in reasons()
    sandbox.shell("kill -CONT $(cat /run/arched-arex.pid)")
    ce.stop()
    assert "Its process is gone" in reasons()

    ce.run("perforator", "disable")
    assert sandbox.path("/etc/arc.conf").read_text() == arcconf
    assert not sandbox.path("/etc/default/arc-arex").exists()


def test_a_read_only_cron_directory_changes_nothing(sandbox):
    sandbox.write("/etc/arc.conf", "[arex]\n")
    sandbox.shell("mkdir -p /etc/cron.d; mount -t tmpfs -o ro none /etc/cron.d")
    said = sandbox.run(sandbox.python, "-m", "perforator", "enable", status=1).stderr
    assert "(Read-only file system), so nothing was changed" in said
    assert sandbox.path("/etc/arc.conf").read_text() == "[arex]\n"


def test_an_installation_that_arexs_user_cannot_run_is_refused(sandbox):
    sandbox.write("/etc/arc.conf", "[arex]\nuser = nobody\n")
    script = Path(sandbox.python).with_name("perforator").read_text()
    sandbox.write("/run/private/perforator", script, 0o700)
    said = sandbox.run("/run/private/perforator", "enable", status=2).stderr
    assert "nobody, who cannot run /run/private/perforator" in said
    assert not sandbox.path("/etc/cron.d/arc-perflog").exists()


def test_the_mirror_is_removed_only_once_arex_has_restarted_without_it(sandbox):
    ce = Arex(sandbox)
    ce.run("perforator", "enable")
    ce.start()
    assert "run `perforator disable` again" in ce.run("perforator", "disable").stdout
    assert sandbox.path(f"{MIRROR}/share/arc/submit_common.sh").exists()
    ce.stop()
    ce.start()
    ce.run("perforator", "disable")
    assert not sandbox.path(MIRROR).parent.exists()

    ce.run("perforator", "enable")  # Until the next restart, that is all that is lacking.
    said = ce.run("perforator", "check").stdout
    assert said.count("restart A-REX") == 1 and "perforator enable" not in said
