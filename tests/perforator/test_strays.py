import gzip

import pytest


@pytest.mark.parametrize(
    "name",
    [
        "a.perflog20261225",
        "a.perflog20261225.gz",
        "a.perflog-2026-12-25T03:10:00",
        "a.1.perflog.gz",
    ],
)
def test_a_rotated_name_is_published(site, name):
    site.write(gzip.compress(site.lines()) if name.endswith("gz") else 3, name)
    site.published()
    site.assert_exactly_once()


def test_every_file_that_will_not_go_is_named(site):
    site.published()
    (site.directory / "old").mkdir()
    names = ["a.perflog.1.Z", "a.perflog.1.zip", "a.perflog-25Dec2026", "a.perflog2"]
    names += ["old/a.perflog.1", "spool/a-1.perflog.gz"]
    paths = {str(site.write(1, name)) for name in names}
    assert site.published().records == 0
    found = site.status(1)
    assert {file["path"] for file in found["not_published"]} == paths
    for said in (site.perforator("check").stdout, site.perforator("--dry-run").stderr):
        assert all(path in said for path in paths)


def test_a_persons_copy_is_listed_but_no_warning(site):
    site.published()
    copy = site.write(1, "a.perflog.orig")
    assert f"not published {copy}: its name is that of a copy" in site.perforator("status").stdout
