import pytest

from perflog.internal.records.endings import CAUSES, REASONS
from tests.systemdata.accounting_db import PRIVATE, USUAL
from tests.systemdata.test_jobstages import Element

JOBID = "2af71391a9e3"
STAGING = "Failed in data staging: "
URL = f"https://{PRIVATE}@SE.example.org:443/{PRIVATE}"
CANCELLED = "Job is canceled by external request"
NEVER_RAN = {"events": "ACCEPTED 0, PREPARING 0, FINISHING 197, FINISHED 197", "nodes": ""}

#: The text of a `failed` file, ARC's exit code or `None` if the job never ran, and what we record.
ENDINGS = [
    ("LRMS error: (3) Job failed", 3, "failed exit 3"),
    ("LRMS error: (265) Job failed", 1, "failed exit 265"),
    ("LRMS error: (-1) Job failed with exit code 2", 2, "failed exit 2"),
    ("LRMS error: (3) Job finished with wrong exit code - 3 != 0", 3, "failed exit 3"),
    ("LRMS error: (3) ", 3, "failed exit 3"),
    ("LRMS error: (271) Job timeout", 1, "failed walltime 271"),
    ("LRMS error: (271) job killed: wall", 1, "failed walltime 271"),
    ("LRMS error: (271) job killed: cput", 1, "failed cputime 271"),
    ("LRMS error: (271) job killed: vmem", 137, "failed memory 137"),
    ("LRMS error: (-1) Node fail", 1, "failed node-failure"),
    ("LRMS error: (15) Job was cancelled", 1, "failed killed 15"),
    (f"LRMS error: (-1) RemoveReason: by {PRIVATE}", 1, "failed killed"),
    ("LRMS error: (-1) Job missing from SLURM", 1, "failed lost"),
    ("LRMS error: (-1) Job failed with unknown exit code", 1, "failed lost"),
    (f"LRMS error: (-1) {PRIVATE}", 1, "failed other"),
    ("Job submission to LRMS failed", None, "failed submit"),
    (f"User file: /{PRIVATE} - Timeout waiting", None, "failed client-upload"),
    ("Failed reading local job information", None, "failed internal"),
    (f"{STAGING}Failed checking source replica {URL}: Unavailable", None, "failed stagein"),
    (f"{STAGING}Failed to start delivery process", None, "failed stagein"),
    (f"{STAGING}Failed writing to destination: {URL} : Connection closed", 0, "failed stageout 0"),
    (f"{STAGING}Failed reading from source: file:/{PRIVATE} : No such", 0, "failed stageout 0"),
    (
        f"{STAGING}Failed writing to destination: {URL} No space left on device",
        0,
        "failed stageout 0",
    ),
    (
        f"{STAGING}Failed writing to destination: file:/a No space left on device",
        None,
        "failed no-space",
    ),
    (
        f"LRMS error: (3) Job failed\n{STAGING}Failed reading from source: file:/a",
        3,
        "failed exit 3",
    ),
    (f"LRMS error: (3) Job failed\n{CANCELLED}", 3, "failed exit 3"),
    (CANCELLED, 1, "cancelled"),
    (f"{CANCELLED}\nData download failed", None, "cancelled"),
    (PRIVATE, None, "failed other"),
]


def write_job_file(ce, kind, text):
    ce.control.joinpath(f"job.{JOBID}.{kind}").write_text(text)


def ending_of(ce, exitcode, **description):
    description = description or (NEVER_RAN if exitcode is None else {})
    ce.database.run(JOBID, status=2, exitcode=exitcode, **description)
    assert ce.newly_recorded() == [JOBID]
    params = ce.records("arex")[-1].params
    assert PRIVATE not in str([r.params for r in (*ce.records("arex"), *ce.records("data"))])
    return " ".join(
        params[k] for k in ("finishstate", "reason", "cause", "exitcode") if k in params
    )


def failures(ce):
    found = (r for r in ce.records("data") if r.metric == "storagefailures")
    return {(r.params["storage"], r.params["direction"]): r.value for r in found}


@pytest.mark.parametrize("is_cleaned", [False, True])
@pytest.mark.parametrize(("text", "exitcode", "expected"), ENDINGS)
def test_a_failure_is_recorded_in_fixed_words(tmp_path, text, exitcode, expected, is_cleaned):
    ce = Element(tmp_path, 6)
    if is_cleaned:
        start = f'2026-03-01 10:00:00 Finished - job id: {JOBID}, unix user: 1:1, name: "'
        ce.joblog.write_text(
            f'{start}earlier", failure: "Internal error."\n'
            f'{start}, failure: \\"{PRIVATE}", failure: "{text.replace(chr(10), ".")}."\n'
        )
    else:
        write_job_file(ce, "failed", f"{text}\n")
    assert ending_of(ce, exitcode) == expected


def test_every_reason_has_its_words_and_its_example():
    used = {expected.split()[1] for *_, expected in ENDINGS if expected != "cancelled"}
    assert used == set(REASONS)


@pytest.mark.parametrize(
    ("exitcode", "expected"), [(127, "failed exit 127"), (None, ""), (0, ""), (1, "")]
)
def test_a_job_of_which_only_the_accounting_is_left_failed_only_if_its_exit_code_says_so(
    tmp_path, exitcode, expected
):
    assert ending_of(Element(tmp_path, 7), exitcode) == expected


def test_a_job_that_only_staged_data_has_no_exit_code(tmp_path):
    ce = Element(tmp_path, 7)
    ce.database.run(JOBID, exitcode=1, **NEVER_RAN)
    ce.sample()
    assert "exitcode" not in ce.records("arex")[-1].params


def test_a_missing_runtime_environment_is_the_cause_of_a_failed_submission(tmp_path):
    ce = Element(tmp_path, 6)
    write_job_file(ce, "failed", "Job submission to LRMS failed\n")
    said = f"ERROR: Requested RunTimeEnvironment {PRIVATE} is missing, broken or not enabled."
    write_job_file(ce, "errors", f"----- starting submit_slurm_job -----\n{said}\n")
    assert ending_of(ce, None) == "failed submit " + "".join(CAUSES)


def test_failed_transfers_are_counted_for_their_storage_host(tmp_path):
    ce = Element(tmp_path, 6)
    lines = [
        *[f"Failed writing to destination: {URL} : Connection was closed"] * 2,
        "Failed to pre-clean destination root://[2001:db8::1]:1094//a: Timeout",
        f"Failed reading from source: file:/session/https://{PRIVATE}/ : No such file",
        "Transfer timed out",
    ]
    write_job_file(ce, "failed", "".join(f"{STAGING}{line}\n" for line in lines))
    write_job_file(ce, "output", f"/out\n/a\\ https://{PRIVATE}/ davs://slow.example.org/a\n")
    ending_of(ce, 0)
    assert failures(ce) == {
        ("se.example.org", "upload"): 2,
        ("[2001:db8::1]", "upload"): 1,
        ("slow.example.org", "upload"): 1,
    }


@pytest.mark.parametrize(
    ("details", "expected"),
    [(None, {"node", "storage"}), ("VO, node", {"node", "vo"}), ("none", set())],
)
def test_the_site_chooses_the_details(tmp_path, details, expected):
    ce = Element(tmp_path, 7, **({"perflog_job_details": details} if details else {}))
    write_job_file(ce, "failed", f"{STAGING}Failed writing to destination: {URL}\n")
    ending_of(ce, 0, transfers=[("se", 1, 10, 0)], events=USUAL)
    keys = {key for record in (*ce.records("arex"), *ce.records("data")) for key in record.params}
    assert keys & {"node", "storage", "vo"} == expected
