"""Whatever a job's files hold, only fixed words, numbers and narrow names are recorded."""

import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.config.load import Config
from perflog.internal.records.endings import CAUSES, FINISH_STATES, REASONS
from systemdata.accounting import Job
from systemdata.details import node_of, storage_of
from systemdata.endings import Endings
from systemdata.probe import Context
from systemdata.probes import unfinished
from tests.systemdata.accounting_db import PRIVATE
from tests.systemdata.sampling import make_controldir
from tests.systemdata.test_endings import ENDINGS, STAGING
from tests.systemdata.test_fuzz import EDITS, edited

HOST = re.compile(r"[a-z0-9_.-]*|\[[0-9a-f:.]+\]")
SECRETS = [f"/DC=org/CN={PRIVATE}", f"my {PRIVATE} job", f"https://{PRIVATE}/a", f"a/{PRIVATE}.dat"]
#: What a user can put on one line of a file's name.
NAMES = st.lists(st.sampled_from([*SECRETS, *"@:;?#/ \t\0é", "://", "source"])).map("".join)


@pytest.fixture(scope="module")
def control(tmp_path_factory):
    return make_controldir(tmp_path_factory.mktemp("control"))


def ending_for(control, text, listed=b""):
    for kind, content in (("failed", text + b"\n"), ("input", listed), ("errors", text)):
        (control / f"job.a.{kind}").write_bytes(content)
    job = Job("a", "", "", "", "failed", "", "", 1, 1, 2, {}, [])
    return Endings(Config(), control).of(job)


@given(st.sampled_from([text for text, *_ in ENDINGS]), EDITS, st.binary(max_size=40))
def test_a_failed_file(control, text, edits, listed):
    ending = ending_for(control, edited(text, edits), listed)
    assert ending.finishstate in FINISH_STATES
    assert (ending.reason in REASONS) == (ending.finishstate == "failed")
    assert ending.cause in ("", *CAUSES)
    assert ending.exitcode is None or 0 <= ending.exitcode < 10**9
    assert all(HOST.fullmatch(transfer.storage) for transfer in ending.transfers)


@given(
    st.sampled_from(["", f"{PRIVATE}@", f"{PRIVATE}:{PRIVATE}@"]),
    st.sampled_from(["/", ":443/", f";cache={PRIVATE}@{PRIVATE}/", "?", "#"]),
    NAMES,
)
def test_only_the_host_of_a_url_is_kept(control, user, after, name):
    url = f"davs://{user}se.example.org{after}{name}"
    assert storage_of(url) == "se.example.org"
    text = f"{STAGING}Failed reading from source: {url}\n{STAGING}Failed: file:/{name}"
    transfers = ending_for(control, text.encode()).transfers
    assert [transfer.storage for transfer in transfers] == ["se.example.org", ""]


@given(NAMES, st.sampled_from(SECRETS), NAMES)
def test_text_in_place_of_a_node_or_a_batch_id_is_dropped(control, before, secret, after):
    text = before + secret + after
    assert node_of(text) == ""
    (control / "processing/job.a.status").write_text("INLRMS")
    (control / "job.a.local").write_text(f"localid=1\nqueue={text}\n")
    (control / "processing/job.b.status").write_text("INLRMS")
    (control / "job.b.local").write_text(f"localid={text}\n")
    config = Config(controldir=control)
    (probe,) = unfinished.probes(config)
    values = list(probe.measure(Context(config, time.monotonic() + 600)))
    assert [v.params for v in values if v.metric == "jobsubmitted"] == [
        {"jobid": "a", "localid": "1"}
    ]
    assert PRIVATE not in str(values)


@given(st.text())
def test_any_text_gives_a_host_name_or_nothing(text):
    assert HOST.fullmatch(node_of(text)) and HOST.fullmatch(storage_of(f"https://{text}"))
