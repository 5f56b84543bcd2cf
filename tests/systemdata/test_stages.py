from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from systemdata.stages import stages_of
from tests.systemdata.accounting_db import USUAL, events_of

OSLO = ZoneInfo("Europe/Oslo")
WINTER = 1798449910
AUTUMN_CHANGE = int(datetime.fromisoformat("2026-10-25T01:00+00:00").timestamp())
SPRING_CHANGE = int(datetime.fromisoformat("2026-03-29T01:00+00:00").timestamp())
USUAL_STAGES = "accepted 0, stagein 24, submit 37, queue 1, run 26, notice 109, stageout 0"
QUEUED = "ACCEPTED 0, PREPARING 1, SUBMIT 3, INLRMS 10, FINISHING 50, FINISHED 54"
UNDIVIDED = "accepted 1, stagein 2, submit 7, batch 40, stageout 4"


def stages(text, accepted=WINTER, written_in="Europe/Oslo", zone=OSLO):
    length = max(int(e.split()[1]) for e in text.split(",") if e.split()[0] == "FINISHED")
    events = events_of(text, accepted, written_in)
    found = stages_of(events, accepted, accepted + length, zone)
    assert found == stages_of(events[::-1], accepted, accepted + length, zone)
    return ", ".join(f"{stage.name} {stage.end - stage.start}" for stage in found)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (USUAL, USUAL_STAGES),
        (QUEUED, UNDIVIDED),
        (f"{QUEUED}, CANCELING 30", UNDIVIDED),
        (f"{QUEUED}, LRMSSTART 20", UNDIVIDED),
        (f"{QUEUED}, LRMSSTART 3620, LRMSEND 3630", UNDIVIDED),
        (f"{QUEUED}, LRMSSTART 4, LRMSEND 30", UNDIVIDED),
        (f"{QUEUED}, LRMSSTART 4, LRMSEND 6", UNDIVIDED),
        (f"{QUEUED}, LRMSSTART 30, LRMSEND 20", UNDIVIDED),
        (
            f"{QUEUED}, LRMSSTART 9, LRMSEND 30, CANCELING 45",
            "accepted 1, stagein 2, submit 7, queue 0, run 20, notice 20, stageout 4",
        ),
        ("ACCEPTED 0, PREPARING 1, FINISHING 9, FINISHED 9", "accepted 1, stagein 8, stageout 0"),
        ("ACCEPTED 0, FINISHED 9", "accepted 9"),
        ("ACCEPTED 0, PREPARING 0, FINISHING 0, FINISHED 0", "accepted 0, stagein 0, stageout 0"),
        (
            "ACCEPTED 0, PREPARING 1, FINISHING 9, FINISHED 10, PREPARING 100, SUBMIT 105,"
            " INLRMS 106, LRMSSTART 110, LRMSEND 120, FINISHING 130, FINISHED 131",
            "accepted 1, stagein 8, stageout 1, accepted 90, stagein 5, submit 1, queue 4, run 10,"
            " notice 10, stageout 1",
        ),
    ],
)
def test_stages(events, expected):
    assert stages(events) == expected


@pytest.mark.parametrize("change", [AUTUMN_CHANGE, SPRING_CHANGE])
@pytest.mark.parametrize("before", [-1800, 0, 10, 40, 62, 70, 150, 197, 1800])
def test_a_change_of_summer_time_in_any_stage_changes_nothing(change, before):
    assert stages(USUAL, change - before) == USUAL_STAGES


@pytest.mark.parametrize("change", [AUTUMN_CHANGE, SPRING_CHANGE])
@pytest.mark.parametrize("before", [3000, 20_000, 50_000, 88_000])
def test_a_long_job_across_a_change_of_summer_time(change, before):
    events = (
        "ACCEPTED 0, PREPARING 5, SUBMIT 600, INLRMS 610, LRMSSTART 30610, LRMSEND 90610,"
        " FINISHING 90700, FINISHED 91000"
    )
    expected = "accepted 5, stagein 595, submit 10, queue 30000, run 60000, notice 90, stageout 300"
    assert stages(events, change - before) == expected


@pytest.mark.parametrize("written_in", ["UTC", "Asia/Kathmandu", "America/Los_Angeles"])
def test_arex_may_have_another_zone_than_the_sampler(written_in):
    assert stages(USUAL, written_in=written_in) == USUAL_STAGES


KEYS = [event.split()[0] for event in USUAL.split(",")]
NEAR = st.integers(-9000, 9000).map(lambda s: events_of(f"X {s}", AUTUMN_CHANGE)[0][1])
TIMES = st.one_of(NEAR, NEAR, st.datetimes().map(str), st.text(max_size=20))


@given(st.lists(st.tuples(st.sampled_from(KEYS), TIMES)), st.integers(0, 9000))
def test_any_events_give_stages_that_add_up_and_none_is_negative(events, length):
    accepted = AUTUMN_CHANGE - 3000
    found = stages_of(events, accepted, accepted + length, OSLO)
    assert [stage.start for stage in found] == [accepted, *(stage.end for stage in found[:-1])]
    assert found[-1].end == accepted + length
    assert all(stage.start <= stage.end for stage in found)
