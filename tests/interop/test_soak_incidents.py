"""A store is killed while it judges uploads, takes decisions and sends messages, and loses none.

The work is a fixed script, which is always finished in the end. So the result is the same however
much of it was done between two kills. `SOAK_KILLS` sets their number, and `SOAK_SEED` their timing.
"""

import io
import os
import random
import signal
import time
from contextlib import closing
from datetime import timedelta
from math import inf

import pytest

from perfstore.archive import Origin
from perfstore.notifying.receivers import Service
from tests.perfstore.incidents.timeline import HOST, STEADY, Timeline, lines, spells, timing
from tests.perfstore.notifying.telling import Telling
from tests.support.kills import killed_after, processes, reindex
from tests.support.receivers import webhook

KILLS = int(os.environ.get("SOAK_KILLS", 12))
SEED = int(os.environ.get("SOAK_SEED", 1))
KILLS_IN_RUN = 12

SCAN = timing(spells((28, 31, 3), (31, 34, 30), (44, inf, 4)))
OWN = timing(spells((38, inf, 5)), "mine", system="app")
#: The hours at which uploads end, and those after which the latest incident is decided on.
ENDS = [24, *range(26, 52, 2)]
MUTE_HOUR, ACCEPT_HOUR = 40, 48

Service("json://127.0.0.1", "").check()  # This loads Apprise, and sends nothing.


def play(data, done, url, is_working=None):
    """Go on from the first step that is not known to be done. To repeat one is harmless."""
    with closing(Telling(data, url)) as site:
        if is_working:
            is_working.release()
        for step in range(done.value, len(ENDS)):
            site.hour = end = ENDS[step]
            content = lines([STEADY, SCAN, OWN], ENDS[step - 1] if step else 0, end)
            site.store.accept(Origin(HOST, (HOST,), "", "", str(step)), io.BytesIO(content), 0)
            findings = site.verdict().findings
            site.tell()
            if end in (MUTE_HOUR, ACCEPT_HOUR):
                latest = max(findings, key=lambda each: each.onset).incident
                if end == MUTE_HOUR:
                    site.reader.mute(latest, timedelta(days=1), None)
                else:
                    site.reader.accept(latest, None)
                site.tell()
            done.value = step + 1
        site.hour = ENDS[-1]
        found = site.verdict(since=0).findings
        facts = [(f.metric, bool(f.muted), f.incident, f.onset, f.ended) for f in found]
        return sorted(facts), site.events()


def serve(data, done, url, is_working):
    play(data, done, url, is_working)
    signal.pause()


@pytest.fixture
def hook():
    with webhook() as opened:
        yield opened


@pytest.mark.timeout(300 + 10 * KILLS)
def test_no_incident_decision_or_message_is_lost(tmp_path, hook):
    findings, events = spared = play(tmp_path / "spared", processes.RawValue("i", 0), hook.url())
    assert " ".join(each.what for each in events) == "opened worse ended opened opened ended"
    assert [metric for metric, is_muted, *_ in findings if is_muted] == ["mine"]
    messages = hook.titles
    standings = [title.partition(":")[0] for title in messages]
    assert standings == ["WARNING", "NOW CRITICAL", "ENDED", "WARNING", "WARNING", "ENDED"]
    chance = random.Random(SEED)
    for run in range(-(-KILLS // KILLS_IN_RUN)):
        data, done = tmp_path / str(run), processes.RawValue("i", 0)
        Timeline(data).close()
        hook.clear()
        for _ in range(KILLS_IN_RUN):
            work = (reindex, data) if chance.random() < 0.1 else (serve, data, done, hook.url())
            with killed_after(*work):
                time.sleep(chance.expovariate(1 / 0.12))
        assert play(data, done, hook.url()) == spared
        # A kill just after a receiver has taken a message repeats that message.
        assert list(dict.fromkeys(hook.titles)) == messages
        assert len(hook) <= len(messages) + KILLS_IN_RUN
