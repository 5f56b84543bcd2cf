"""The files that logrotate leaves. tests/interop has the real logrotate make them."""

import bz2
import gzip
import lzma
import os
import subprocess

import pytest

from perflog.internal.compression import zstd
from tests.support.site import DAY, HOUR, age, line


def test_every_kind_of_leftover_is_taken(site):
    packers = {
        ".1": bytes,
        ".2.gz": gzip.compress,
        "-20261225": bytes,
        "-20261224.gz": gzip.compress,
        "-2026122508.backup": bytes,
        ".3.gz-2026122508.backup": gzip.compress,
        ".2026-12-23.zst": zstd.compress,
        "-20261222-1798000000.xz": lzma.compress,
        ".4.bz2": bz2.compress,
        ".7.gz": zstd.compress,
        # From a rule for `perfdata/*`, which rotates its own results again.
        ".8.gz.1": gzip.compress,
        "-20261220.gz-20261221": gzip.compress,
        ".9.gz.1.gz": lambda content: gzip.compress(gzip.compress(content)),
    }
    for ending, pack in packers.items():
        site.write(pack(site.lines()), f"arex.perflog{ending}")
    site.write(gzip.compress(b""), "arex.perflog.5.gz")
    site.write(b"", "arex.perflog.6")
    assert site.kept() == site.written
    site.published()
    site.assert_exactly_once()
    assert os.listdir(site.directory) == ["spool"]
    assert site.kept() == site.written


def test_neither_twin_is_taken_while_both_exist(site):
    content = site.lines(100)
    plain = site.write(content, "arex.perflog.1")
    packed = site.write(gzip.compress(content)[:50], "arex.perflog.1.gz")
    assert site.published().segments == 0
    assert plain.exists() and packed.exists()
    packed.write_bytes(gzip.compress(content))
    plain.unlink()
    site.published()
    site.assert_exactly_once()


@pytest.mark.parametrize("kept_bytes", [50, None], ids=["cut off", "whole"])
def test_the_twins_of_a_killed_logrotate_are_taken_after_an_hour(site, kept_bytes):
    content = site.lines(100)
    age(site.write(content, "arex.perflog.1"), 2 * HOUR)
    age(site.write(gzip.compress(content)[:kept_bytes], "arex.perflog.1.gz"), 2 * HOUR - 1)
    assert len(site.publish().problems) == (kept_bytes is not None)
    site.assert_exactly_once()


@pytest.mark.parametrize("between", [0, 2 * HOUR, 20 * DAY], ids=["plain", "compressed", "pruned"])
def test_a_file_taken_in_both_forms_is_one_file(site, between):
    content = site.lines()
    taken = site.write(content, "arex.perflog.1").stat()
    site.published(between)
    packed = site.write(gzip.compress(content), "arex.perflog.1.gz")
    os.utime(packed, ns=(taken.st_atime_ns, taken.st_mtime_ns))
    site.published()
    site.assert_exactly_once()
    assert len(site.spooled()) == 1


@pytest.mark.parametrize(("ending", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_two_leftovers_with_the_same_single_line_both_arrive(site, ending, pack):
    for number in (1, 2):
        age(site.write(pack(line(7)), f"arex.perflog.{number}{ending}"), number)
    site.published()
    assert site.stored() == [7, 7]


def test_a_compressed_file_that_is_still_growing_waits(site):
    packed = gzip.compress(site.lines(100))
    with (site.directory / "arex.perflog.1.gz").open("wb", buffering=0) as compressor:
        for piece in (b"", packed[:50]):
            compressor.write(piece)
            assert site.published().segments == 0
        compressor.write(packed[50:])
    site.published()
    site.assert_exactly_once()


@pytest.mark.parametrize(
    ("ending", "module"), [("gz", gzip), ("zst", zstd), ("xz", lzma), ("bz2", bz2)]
)
@pytest.mark.parametrize("intact", [0, 12])
def test_a_corrupt_leftover_is_set_aside(site, ending, module, intact):
    damaged = module.compress(line(0))[:intact] + b"no compressor wrote this"
    age(site.write(damaged, f"arex.perflog.1.{ending}"), DAY)
    site.write()
    (problem,) = site.publish().problems
    assert f"arex.perflog.1.{ending} aside" in problem and "corrupt" in problem
    site.assert_exactly_once()


def test_a_mended_leftover_can_be_queued_again(site):
    age(site.write(b"damaged", "arex.perflog.1.gz"), DAY)
    site.publish()
    (aside,) = site.status()["set_aside"]
    with open(aside["path"], "wb") as file:
        file.write(gzip.compress(site.lines()))
    subprocess.run(aside["requeue"], shell=True, check=True)
    site.published()
    site.assert_exactly_once()
    assert not os.listdir(site.spool / "aside")


def test_a_binary_profile_of_arc_5_is_left_alone(site):
    profile = site.write(gzip.compress(b"NYTProf 4 0\n\0\1"), "infosys.perflog-20160601.gz")
    assert site.published().segments == 0
    assert profile.exists()
