import pytest

from perflog.internal.records.record import parse_time
from tests.perflog.internal.reading.lines import BLOCK, OWN, brief, parse, records, rejected

DATE = b"Fri Dec 25 09:53:55 CET 2026"
SYSTEM = {"kernel": "5.14.0-427.el9.x86_64", "machine": "x86_64", "name": "AlmaLinux 9.4"}


def test_block_gives_the_catalogues_records():
    assert brief(BLOCK) == [
        ("arcversion", {"version": "6.17.0"}, 1, "count"),
        ("filesystem", {"role": "control", "type": "ext4"}, 1, "count"),
        ("filesystem", {"role": "session", "type": "nfs"}, 1, "count"),
        ("cpuinfo", {"cpus": "2", "model": "Example CPU @ 2.50GHz"}, 1, "count"),
        ("memtotal", {}, 4000 * 1024, "B"),
        ("memfree", {}, 1000 * 1024, "B"),
        ("memavailable", {}, 3000 * 1024, "B"),
        ("swapused", {}, 100 * 1024, "B"),
        ("opsys", SYSTEM, 1, "count"),
    ]
    assert {record[:4] for record in parse(BLOCK)} == {
        (parse_time("2026-12-25T08:53:55.000000Z"), None, "ARC 6.17.0", "sysinfo")
    }


def test_a_list_of_all_mounts_is_not_taken_for_the_directorys():
    found = brief(BLOCK.replace(b": nfs\n", b": devtmpfs\ntmpfs\nxfs\n"))
    assert [params["role"] for metric, params, *_ in found if metric == "filesystem"] == ["control"]


def test_the_samplers_lines_may_come_anywhere_in_a_block():
    found = parse(BLOCK.replace(b"\n", b"\n" + OWN))
    assert [item for item in found if [item] != parse(OWN)] == parse(BLOCK)


def test_the_block_ends():
    assert [item.text for item in rejected(parse(BLOCK + b"stray\n"))] == ["stray"]


@pytest.mark.parametrize(
    ("date", "utc"),
    [
        ("Fri 25 Dec 2026 09:53:55 PM CET", "2026-12-25T20:53:55"),
        ("Fri Dec 25 12:53:55 AM UTC 2026", "2026-12-25T00:53:55"),
        ("Fr 25. Dez 09:53:55 CET 2026", "2026-12-25T08:53:55"),
        ("fr. 25. des. 09:53:55 +0200 2026", "2026-12-25T07:53:55"),
        ("pe 25.12.2026 09.53.55 -0330", "2026-12-25T13:23:55"),
        ("mar. 22 déc. 2026 09:53:55 CET", "2026-12-22T08:53:55"),
        ("Пт дек 25 09:53:55 EET 2026", "2026-12-25T07:53:55"),
        ("Sun Oct 25 02:30:00 CEST 2026", "2026-10-25T00:30:00"),
        ("Sun Oct 25 02:30:00 CET 2026", "2026-10-25T01:30:00"),
        ("Fri Dec  4 09:53:55 2026", "2026-12-04T08:53:55"),
    ],
)
def test_date_in_other_locales(date, utc):
    found = parse(BLOCK.replace(DATE, date.encode()))
    assert {record.time for record in found} == {parse_time(f"{utc}Z")}


@pytest.mark.parametrize("date", [b"soon", b"Fri Dec 25 09:53:55 IST 2026", b"01/02/2026 09:53:55"])
def test_a_block_with_no_certain_time_is_skipped(date):
    found = parse(BLOCK + BLOCK.replace(DATE, date) + BLOCK)
    assert records(found) == 2 * parse(BLOCK)
    assert [item.text for item in rejected(found)] == [date.decode()]


def test_a_block_without_its_start_is_reported():
    found = parse(BLOCK[BLOCK.index(b"=== Mem") :])
    assert [item.line for item in found] == [1]
