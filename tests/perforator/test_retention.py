import gzip
import lzma
import os
import subprocess
from pathlib import Path

import pytest

import perflog
from perflog.internal.compression import zstd
from tests.support.front import Exchange, answer
from tests.support.site import DAY, HOUR, age, line


def noise(site, size):
    """One numbered line of about twice `size` bytes, which compresses to about `size`."""
    return site.lines(1).replace(b"numbered, -", b"numbered, k=" + os.urandom(size).hex().encode())


def test_a_file_is_compressed_once_it_has_been_still_for_an_hour(site, front):
    content = site.write(100).read_bytes()
    site.published(HOUR - 60)
    (plain,) = site.spooled()
    modified = plain.stat().st_mtime_ns
    site.published(HOUR + 60)
    (packed,) = site.spooled()
    assert (packed.name, packed.stat().st_mtime_ns) == (f"{plain.name}.zst", modified)
    assert zstd.decompress(packed.read_bytes()) == content
    site.published(2 * HOUR)
    assert len(front.requests) == 1


@pytest.mark.parametrize(("setting", "days"), [(None, 14), (2, 2)])
@pytest.mark.parametrize("url", [{}, {"perflog_url": None}], ids=["published", "no url"])
def test_files_stay_for_keep_days(site, setting, days, url):
    site.configure(perflog_keep_days=setting, **url)
    site.write()
    site.published(days * DAY - 60)
    assert len(site.spooled()) == 1
    site.published(days * DAY + 60)
    assert site.spooled() == []
    assert not any(b"arex" in path.read_bytes() for path in site.spool.glob("ledger"))


def test_keeping_no_days_still_waits_for_slow_writers(site):
    site.configure(perflog_keep_days=0)
    with site.write().open("ab", buffering=0) as paused:
        site.published()
        paused.write(site.lines(1))
    site.published(HOUR + 60)
    site.assert_exactly_once()
    assert site.spooled() == []


def test_above_the_size_limit_published_files_go_first(site, front):
    site.configure(perflog_max_size="50K")
    age(site.write(noise(site, 10_000), "first.perflog"), 20)
    age(site.write(noise(site, 10_000), "second.perflog"), 10)
    site.published()
    front.otherwise = answer(503)
    age(site.write(noise(site, 10_000), "older.perflog"), 30)
    assert site.publish().problems == []
    assert [path.name.split("-")[0] for path in site.spooled()] == ["older", "second"]


def test_unpublished_files_are_compressed_early_before_any_is_dropped(site, front):
    site.configure(perflog_max_size="50K")
    front.script = [answer(503)]
    site.write(2000)
    assert site.publish().problems == []
    site.published()
    site.assert_exactly_once()


def test_dropping_unpublished_data_is_reported_counted_and_recorded(site, front):
    site.configure(perflog_max_size="30K")
    age(site.write(line(0)), 20)
    site.published()
    front.otherwise = answer(403)
    age(
        site.write(
            lost := noise(site, 9000) + noise(site, 9000), f"spool/{site.spooled()[0].name}"
        ),
        20,
    )
    site.write(noise(site, 18_000))
    assert "dropped 2 unpublished records" in site.perforator(status=1).stderr

    front.otherwise = Exchange.pass_on
    site.published()
    assert site.stored() == [0, 3]
    (record,) = site.store.query("records", where=f'host = "{site.name}" and metric = recordslost')
    assert (record["value"], record["params"]) == (2, {"reason": "perflog_max_size"})
    dropped = site.status(2)["dropped"]
    assert (dropped["files"], dropped["records"], dropped["bytes"]) == (1, 2, len(lost))


def test_a_file_that_could_not_be_dropped_is_not_counted(site, monkeypatch):
    def refuse(path):
        raise PermissionError(1, "Operation not permitted", str(path))

    site.configure(perflog_url=None)
    site.write(noise(site, 20_000))
    site.published(2 * HOUR)
    site.configure(perflog_max_size="10K")
    monkeypatch.setattr(Path, "unlink", refuse)
    (problem,) = site.publish(2 * HOUR).problems
    assert "not permitted" in problem
    assert site.status()["dropped"]["records"] == 0


@pytest.mark.parametrize(
    "damage",
    [lambda good: good[:-10], lambda good: good[:-1] + bytes([good[-1] ^ 1]), lambda good: b"text"],
    ids=["cut off", "bad checksum", "not zstd"],
)
def test_a_corrupt_file_is_set_aside_and_can_be_queued_again(site, front, damage):
    front.script = [answer(503)]
    site.write(1000)
    site.publish(2 * HOUR)
    (packed,) = site.spooled()
    good = packed.read_bytes()
    packed.write_bytes(damage(good))
    site.write(3)
    (problem,) = site.publish().problems
    assert packed.name in problem
    assert site.stored() == site.written[1000:]

    site.published()
    (aside,) = site.status(1)["set_aside"]
    assert "corrupt" in aside["reason"]
    (site.spool / "aside" / packed.name).write_bytes(good)
    subprocess.run(aside["requeue"], shell=True, check=True)
    site.published()
    site.assert_exactly_once()


def test_a_dropped_file_that_was_set_aside_counts_by_its_lines(site):
    site.configure(perflog_max_size="1K")
    age(site.write(lzma.compress(noise(site, 300_000) * 3)[:-8], "arex.perflog.1.xz"), DAY)
    assert "dropped 3 unpublished records" in site.publish().problems[-1]


def test_a_file_that_shrank_after_it_was_published_is_set_aside(site):
    site.write()
    site.published()
    site.spooled()[0].write_bytes(line(9))
    assert "shrunk" in site.publish().problems[0]
    site.assert_exactly_once()


@pytest.fixture
def watched(site):
    """A site whose file has been rotated 20 times, as the live agent does."""
    for _ in range(20):
        site.write(2)
        site.published(rotate={"arex.perflog"})
    return site


def test_small_files_become_one_that_still_reads_and_expires(watched):
    watched.published(HOUR + 60)
    assert len(watched.spooled()) == 1
    assert (watched.spool / "ledger").read_bytes().count(b"\n") == 2
    assert watched.kept() == watched.written
    watched.published(15 * DAY)
    watched.published(30 * DAY)  # A long gap between runs counts only later.
    assert watched.spooled() == []


def test_bundled_files_are_offered_again_under_their_own_names(watched, front):
    names = {path.name for path in watched.spooled()}
    watched.published(HOUR + 60)
    (watched.spool / "ledger").unlink()
    front.script = [Exchange.pass_on] * 5 + [answer(503)]
    assert watched.publish().exit_status == 75
    assert watched.published().records == 0
    assert {request.path.rpartition("/")[2] for request in front.requests} == names
    assert len(front.requests) == 21
    watched.assert_exactly_once()


def test_torn_and_unpublished_files_stay_out_of_a_bundle(watched, front):
    watched.write(line(1000)[:-3])
    watched.published(HOUR + 60, rotate={"arex.perflog"})
    front.script = [answer(503)]
    watched.write()
    watched.publish(HOUR + 60)
    assert len(watched.spooled()) == 3
    watched.published()
    watched.assert_exactly_once()


def test_a_file_that_rotates_every_second_leaves_few_files(site):
    paused = site.write(1).open("ab", buffering=0)
    site.published()
    for _ in range(3):
        for index in range(130):
            site.write(1, f"watched{index}.perflog")
        site.published(60, rotate={f"watched{index}.perflog" for index in range(130)})
        assert len(site.spooled()) == 2  # One bundle, and the file that a writer has open.
    with paused:
        paused.write(site.lines(1))
    assert site.kept() == site.written
    (site.spool / "ledger").unlink()
    assert site.published().records == 1
    site.assert_exactly_once()


def test_no_spool_file_is_dated_before_its_last_record(site):
    """`--since` skips a file by its time of modification."""
    written_at = {}

    def write(name, ago, pack=bytes):
        path = site.write(pack(site.lines(1)), name)
        age(path, ago)
        written_at[site.written[-1]] = path.stat().st_mtime

    for ago in (5 * HOUR, 3 * HOUR):  # The second crowd goes into the first one's bundle.
        for index in range(130):
            write(f"watched{index}.perflog", ago + index * 37 % 130)
        site.published(rotate={f"watched{index}.perflog" for index in range(130)})
    write("plain.perflog", 2 * HOUR)
    write("old.perflog.1.gz", DAY, gzip.compress)
    site.published(2 * HOUR)
    assert [path.suffix for path in site.spooled()] == [".zst"] * 3
    for path in site.spooled():
        assert path.stat().st_mtime == max(written_at[each.value] for each in perflog.read(path))
