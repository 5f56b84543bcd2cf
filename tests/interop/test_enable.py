"""`perforator enable`, `status` and `disable` from a checkout, beside a real A-REX."""

from tests.interop.rigs.arex import Arex


def test_arex_starts_with_what_enable_wrote_and_status_follows_it(sandbox):
    ce = Arex(sandbox)
    arcconf = sandbox.path("/etc/arc.conf").read_text()
    assert "A-REX is not running" in ce.run("perforator", "enable").stdout
    ce.start()  # ARC's validator runs first.
    said = ce.run("perforator", "enable").stdout
    assert said.startswith("Nothing to change.")
    assert "A-REX is writing" in said and "A-REX needs no restart." in said

    def reasons():
        return ce.run("perforator", "status", status=1).stdout.splitlines()[0]

    assert "A-REX" not in reasons()
    sandbox.shell("kill -STOP $(cat /run/arched-arex.pid)")
    assert "A-REX's process is suspended" in reasons()
    sandbox.shell("kill -CONT $(cat /run/arched-arex.pid)")
    ce.stop()
    assert "A-REX is not running" in reasons()

    ce.run("perforator", "disable")
    assert sandbox.path("/etc/arc.conf").read_text() == arcconf
    assert not sandbox.path("/etc/default/arc-arex").exists()
