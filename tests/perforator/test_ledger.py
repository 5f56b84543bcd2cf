import os
import tempfile
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.errors import PerflogError
from perforator.ledger import Ledger
from perforator.spool import Spool, SpoolFile
from tests.support.site import HOUR


@pytest.mark.parametrize("later", [0, 2 * HOUR], ids=["plain", "compressed"])
@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: (path.unlink(), os.mkfifo(path)),
        lambda path: path.write_bytes(b"\0\xff" * 100),
        lambda path: path.write_bytes(path.read_bytes()[:-20]),
        lambda path: path.write_bytes(path.read_bytes().replace(b".perflog ", b".perflog 9")),
    ],
    ids=["lost", "a FIFO", "garbage", "torn", "wrong offsets"],
)
def test_offsets_are_learnt_again_from_the_store(site, later, damage):
    site.write()
    site.published()
    site.write(2, f"spool/{site.spooled()[0].name}")
    site.published(later)
    damage(site.spool / "ledger")
    site.write(1, "spool/" + site.spooled()[0].name if not later else "data.perflog")
    assert site.published().records == 1
    site.assert_exactly_once()
    assert site.status()["backlog"]["files"] == 0


@given(
    st.lists(st.integers(1, 10**12), min_size=1, max_size=4), st.integers(0), st.binary(max_size=3)
)
def test_damage_never_gives_an_offset_that_was_not_noted(ends, place, garbage):
    with tempfile.TemporaryDirectory() as directory:
        spool = Spool(Path(directory))
        spool.path.mkdir()
        ledger, path = Ledger(spool), spool.path / "ledger"
        for end in ends:
            ledger.note("a.perflog", end)
        file = SpoolFile(spool.path, "a.perflog", False)
        assert Ledger(spool).end(file) == ends[-1]
        content = path.read_bytes()
        place %= len(content)
        path.write_bytes(content[:place] + garbage + content[place + 1 :])
        assert Ledger(spool).end(file) in [0, *ends]
        Ledger(spool).note("a.perflog", 5)
        assert Ledger(spool).end(file) == 5


def test_a_newer_format_is_refused(site):
    site.published()
    header = b"perforator-ledger 2 -"
    (site.spool / "ledger").write_bytes(b"%s %08x\n" % (header, zlib.crc32(header)))
    with pytest.raises(PerflogError, match="newer version"):
        site.publish()


def test_a_quick_run_appends_and_a_full_run_compacts(site):
    ledger = site.spool / "ledger"
    site.write()
    site.published()
    inode = ledger.stat().st_ino
    site.write(1, f"spool/{site.spooled()[0].name}")
    site.published(rotate=())
    assert (ledger.stat().st_ino, ledger.read_bytes().count(b"\n")) == (inode, 3)
    site.published()
    assert ledger.read_bytes().count(b"\n") == 2
