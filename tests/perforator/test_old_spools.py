"""Spools as released versions left them, which every later version must carry on from."""

import shutil

from tests.support.commands import SAMPLES


def test_format_1(site):
    """Records 1 to 20 are published: in a bundle, a compressed file and half of a plain one."""
    site.spool.rmdir()
    shutil.copytree(SAMPLES / "spool-1", site.spool, copy_function=shutil.copyfile)
    site.spool.chmod(0o700)
    found = site.status()
    assert found["backlog"]["files"] == 2
    assert "shutting down" in found["last_error"]["message"]
    assert site.kept() == list(range(1, 25))

    # This store has none of the plain file, so it asks for that one from its start.
    site.published()
    assert site.stored() == list(range(19, 25))
    (site.spool / "ledger").unlink()
    site.published()
    assert site.stored() == list(range(1, 25))


def test_the_spool_of_version_0_2(site):
    """Records 1 to 16 are published, to a store that this one is not. Records 17 to 20 wait."""
    site.spool.rmdir()
    shutil.copytree(SAMPLES / "spool-2", site.spool, copy_function=shutil.copyfile)
    site.spool.chmod(0o700)
    assert site.status()["backlog"]["files"] == 1
    assert site.kept() == list(range(1, 21))
    site.published()
    assert set(site.stored()) >= set(range(17, 21))
    (site.spool / "ledger").unlink()
    site.published()
    assert site.stored() == list(range(1, 21))
