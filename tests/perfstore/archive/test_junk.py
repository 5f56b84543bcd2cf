"""Lines that give no record are limited before they are read."""

import io
import random

import pytest

from perfstore.archive import Body, TooMuchJunk, body
from perfstore.ingest.files import import_file
from tests.support.uploads import lines, values

JUNK = [b"x\n", b"\n", b"\xff\0\n", b"# comment\n", b"2026-01-01T00:00:00Z, no shape of ours\n"]


@pytest.mark.parametrize("junk", JUNK)
@pytest.mark.parametrize("between", [b"", lines([1])], ids=["alone", "among records"])
def test_a_flood_is_refused(junk, between):
    with pytest.raises(TooMuchJunk, match="over 100,000 lines of the body are not records"):
        Body(io.BytesIO((junk * 100 + between) * 4000))


def test_records_with_some_junk_are_taken():
    content = (lines(range(100)) + b"junk\n" + random.Random(1).randbytes(300) + b"\n") * 2000
    assert Body(io.BytesIO(content)).size == len(content)


def test_an_import_stores_the_records_in_a_flood(opened, tmp_path, monkeypatch):
    monkeypatch.setattr(body, "MAX_JUNK_LINES", 5000)
    (tmp_path / "file").write_bytes(lines([1]) + b"junk\n" * 20_000 + lines([2]))
    with (tmp_path / "file").open("rb") as file:
        assert (
            import_file(opened.uploads, file, "junk", "ce1.example.org", "UTC").rejected == 20_000
        )
    assert values(opened) == [1, 2]
    assert len(opened.archive.after(0)) > 2
