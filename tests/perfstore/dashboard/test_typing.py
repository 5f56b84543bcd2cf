"""What readers type into a page, and the slips that they make."""

import re

import pytest

from tests.perfstore.dashboard.pages import answer, links, page, part, rows, text
from tests.support.scene import CALM, RECOVERED, YOUNG


@pytest.mark.parametrize(
    ("where", "hint"),
    [
        (f"Host = {CALM}", "did you mean host?"),
        ("state = slowed", "A filter tests records"),
        ("version ~ 7*", 'did you mean "ARC 7*"?'),
        ("version != 7.0.0", 'did you mean "ARC 7.0.0"?'),
        ("host != calm", f"did you mean {CALM}?"),
        (f"host = {YOUNG} or host = clam.example", f"did you mean {CALM}?"),
        ("system = arex or comand = squeue", "did you mean command?"),
        ("metric != SCAN-*", "!= takes * as text"),
    ],
)
def test_a_slip_is_named_once_whatever_the_filter_matches(scene, where, hint):
    found = text(page(scene, "/", where=where))
    assert found.count(hint) == 1 and "SLOWED" not in found


def test_a_sound_filter_gets_no_hint(scene):
    where = f'(host != {CALM} or version ~ "ARC 7*") and metric != transfertime'
    assert 'class="notice"' not in page(scene, "/", where=where)


@pytest.mark.parametrize("where", ["system = backends", "system = sysinfo", "command = sacct"])
def test_a_filter_makes_no_host_well_that_is_not(scene, where):
    hosts = " or ".join(f"host = {host}" for host in (RECOVERED, YOUNG, "slow3.example"))
    found = rows(page(scene, "/", where=f"({hosts}) and {where}"), "hosts")
    assert len(found) == 3 and all("could not tell" in row for row in found)


@pytest.mark.parametrize(("day", "length"), [("2026-03-02", "(24 h)"), ("2026-03-29", "(23 h)")])
def test_from_a_day_to_the_same_day_is_all_of_it(scene, day, length):
    html = page(scene, "/", since=day, until=day, tz="Oslo")
    assert f"00:00 Europe/Oslo {length}" in text(part(html, "period"))


def test_times_in_the_boxes_and_the_filter_are_in_the_pages_zone(scene):
    asked = {"since": "2026-10-25T00:30:00Z", "until": "2026-10-25T12:00:00Z", "tz": "Europe/Oslo"}
    html = page(scene, "/", where='time > "2026-10-25 09:30"', **asked)
    boxes = dict(re.findall(r'<input name="(since|until)" value="([^"]*)"', html))
    assert boxes == {"since": "2026-10-25 02:30:00 +0200", "until": "2026-10-25 13:00:00"}
    assert "T08:30:00" in links(html)["Show times in UTC"][1]["where"]
    again = page(scene, "/", **(asked | boxes))
    assert links(again)["Copy link with fixed times"][1] == asked
    future = page(scene, "/", since="2998-01-01", until="2999-01-01", tz="Tokyo")
    assert "2998-01-01 00:00:00 JST, which is in the future" in answer(future)
