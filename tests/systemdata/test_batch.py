import subprocess
import threading
import time
from collections import Counter
from dataclasses import replace

import psutil
import pytest

from systemdata.probes import batchjobs
from systemdata.programs import kill_programs
from tests.support.commands import wait_for
from tests.systemdata.sampling import configure, make_controldir, measure, script, values

PROGRAMS = {
    "slurm": "squeue",
    "condor": "condor_q",
    "pbs": "qstat",
    "pbspro": "qstat",
    "sge": "qstat",
    "lsf": "bjobs",
    "ll": "llq",
}

TORQUE = """\
Job ID                    Name             User            Time Use S Queue
------------------------- ---------------- --------------- -------- - -----
101.pbs.example.org        gridjob          atlas01         00:10:02 R grid
102.pbs.example.org        a R name         atlas01                0 Q grid
103[1].pbs.example.org     sweep-1          alice                  0 Q local
103[2].pbs.example.org     sweep-2          alice                  0 H local
100.pbs.example.org        gridjob          atlas01         01:00:00 C grid
"""
PBS_PRO = """\
Job id            Name             User              Time Use S Queue
----------------  ---------------- ----------------  -------- - -----
7[].pbs           sweep            alice                    0 B workq
7[1].pbs          sweep            alice             00:00:09 X workq
7[2].pbs          sweep            alice             00:00:01 R workq
7[3].pbs          sweep            alice                    0 Q workq
8.pbs             gridjob          atlas01           00:03:00 E workq
"""
SGE = """\
job-ID  prior   name       user         state submit/start at     queue          slots ja-task-ID
-----------------------------------------------------------------------------------------------
      1 0.55500 gridjob    atlas01      r     12/25/2026 09:53:47 all.q@node1        1
      2 0.55500 gridjob    atlas01      dr    12/25/2026 09:53:47 all.q@node1        1
      3 0.55500 gridjob    atlas01      S     12/25/2026 09:53:47 all.q@node1        1
      4 0.00000 sweep      alice        qw    12/25/2026 09:53:48                    1 1
      4 0.00000 sweep      alice        qw    12/25/2026 09:53:48                    1 2
      5 0.00000 later      alice        hqw   12/25/2026 09:53:48                    1
1234567 0.00000 broken     alice        Eqw   12/25/2026 09:53:48                    1
"""
LSF = """\
JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME
11      atlas01 RUN   grid       ce1         node1       gridjob    Dec 25 09:53
                                             node2
12      alice   PEND  local      ce1            -        sweep[1]   Dec 25 09:53
12      alice   PSUSP local      ce1            -        sweep[2]   Dec 25 09:53
13      alice   UNKWN local      ce1         node3       lost       Dec 25 09:53
"""


def with_program(tmp_path, lrms, body, options=""):
    script(tmp_path / "a bin" / PROGRAMS[lrms], body)
    option = f"{lrms.removesuffix('pro')}_bin_path = {tmp_path / 'a bin'}"
    return configure(tmp_path, f"[lrms]\nlrms = {lrms.upper()} main\n{option}\n{options}")


def counts(config):
    return values(measure(config, batchjobs.PROBE), "batchjobs", "state")


@pytest.mark.parametrize(
    ("lrms", "output", "expected"),
    [
        ("slurm", "PENDING\nRUNNING\nPENDING\nCOMPLETING\n", "PENDING PENDING RUNNING COMPLETING"),
        ("condor", "1\n2\n3\n4\n5\n6\n7\n", "PENDING RUNNING HELD COMPLETING SUSPENDED"),
        ("pbs", TORQUE, "RUNNING PENDING PENDING HELD"),
        ("pbspro", PBS_PRO, "RUNNING PENDING COMPLETING"),
        ("sge", SGE, "RUNNING COMPLETING SUSPENDED PENDING PENDING HELD ERROR"),
        ("lsf", LSF, "RUNNING PENDING HELD UNKWN"),
        ("ll", "R!ce1.1.0\nI!ce1.2.0\nHS!ce1.3.0\nC!ce1.4.0\n", "RUNNING PENDING HELD"),
    ],
)
def test_unfinished_jobs_are_counted_under_common_names(tmp_path, lrms, output, expected):
    config = with_program(tmp_path, lrms, f"cat <<'END'\n{output}END")
    assert counts(config) == Counter(expected.split())


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_other_line_endings_do_not_make_a_queue_look_empty(tmp_path, ending):
    (tmp_path / "listing").write_bytes(TORQUE.replace("\n", ending).encode())
    config = with_program(tmp_path, "pbs", f"cat {tmp_path}/listing")
    assert counts(config) == {"RUNNING": 1, "PENDING": 2, "HELD": 1}


BANNER = "NOTICE\n*** Welcome ***\n12 January at 8 A M: downtime\n\n"


@pytest.mark.parametrize(
    ("lrms", "output", "running"),
    [
        ("slurm", "CLUSTER: a\nRUNNING\n\nCLUSTER: b\nRUNNING\n", 2),
        ("condor", "-- Schedd: ce1 : <127.0.0.1:9618>\n2\n", 1),
        ("pbs", TORQUE + "\nother.example.org:\n" + TORQUE, 2),
        ("pbspro", "3 nodes are down in rack R today\n" + PBS_PRO, 1),
        ("sge", SGE, 1),
        ("lsf", LSF.replace("\n", "\r\n"), 1),
        ("ll", "R!ce1.1.0\n", 1),
    ],
)
def test_banners_are_neither_jobs_nor_errors(tmp_path, lrms, output, running):
    plain = counts(with_program(tmp_path, lrms, f"cat <<'END'\n{output}END"))
    body = f"echo Loading modules >&2; cat <<'END'\n{BANNER}{output}Have a nice day\nEND"
    assert counts(with_program(tmp_path, lrms, body)) == plain
    assert plain["RUNNING"] == running


@pytest.mark.parametrize(
    ("lrms", "output"),
    [
        ("slurm", "RUNNING\nsqueue: error: Socket timed out\n"),
        ("condor", "2\n-- Failed to fetch ads from: <127.0.0.1:9618>\n"),
        ("pbs", TORQUE + "104.pbs in another format\n"),
        ("lsf", LSF.partition("\n")[0] + "\njob-11 in another format\n"),
    ],
)
def test_an_error_or_an_odd_job_is_not_taken_for_a_banner(tmp_path, lrms, output):
    result = measure(with_program(tmp_path, lrms, f"cat <<'END'\n{output}END"), batchjobs.PROBE)
    assert (result.status, result.values) == ("failed", ())


@pytest.mark.parametrize(
    ("lrms", "output", "status"),
    [("pbs", TORQUE, 1), ("lsf", LSF, 255), ("lsf", LSF + "14   alice in another format\n", 0)],
)
def test_a_failure_names_no_user_and_no_job(tmp_path, lrms, output, status):
    config = with_program(tmp_path, lrms, f"cat <<'END'\n{output}END\nexit {status}")
    result = measure(config, batchjobs.PROBE)
    assert result.status == "failed"
    assert not [word for word in ("gridjob", "atlas01", "alice") if word in result.reason]


@pytest.mark.parametrize("lrms", PROGRAMS)
@pytest.mark.parametrize(
    "error",
    [
        "slurm_load_jobs error: Socket timed out on send/recv operation",
        "Warning: cannot connect to server pbs (errno=111)",
        "something that no one has seen before",
    ],
)
def test_an_error_with_exit_status_0_is_no_measured_zero(tmp_path, lrms, error):
    result = measure(with_program(tmp_path, lrms, f"echo '{error}' >&2"), batchjobs.PROBE)
    assert (result.status, result.values) == ("failed", ())
    assert error in result.reason


@pytest.mark.parametrize(
    ("lrms", "output"),
    [("slurm", "CLUSTER: a\nRUNNING\n"), ("condor", "All queues are empty\n"), ("pbs", TORQUE)],
)
def test_a_listing_that_lacks_one_servers_answer_is_no_count(tmp_path, lrms, output):
    body = f"echo Connection refused >&2; cat <<'END'\n{output}END"
    assert measure(with_program(tmp_path, lrms, body), batchjobs.PROBE).status == "failed"


@pytest.mark.parametrize(
    ("lrms", "output", "expected"),
    [
        (
            "slurm",
            "RUNNING|1|None\nPENDING|2|PartitionDown\nPENDING|3_1|QOSMaxJobsPerUserLimit\n"
            "PENDING|4|ReqNodeNotAvail, UnavailableNodes:wn[1-3]\nPENDING|5|Ask Alice\n"
            "PENDING|6|Nodes required for job are DOWN, DRAINED or reserved\nPENDING|7|Alice\n",
            "PartitionDown QOSMaxJobsPerUserLimit ReqNodeNotAvail ReqNodeNotAvail other other",
        ),
        (
            "condor",
            "1 1 undefined\n2 2 undefined\n5 3 13\n5 4 999\n",
            "Idle TransferInputError Held",
        ),
    ],
)
def test_why_jobs_wait_is_counted_in_fixed_words(tmp_path, lrms, output, expected):
    result = measure(with_program(tmp_path, lrms, f"cat <<'END'\n{output}END"), batchjobs.PROBE)
    assert values(result, "batchwaiting", "reason") == Counter(expected.split())


def test_endless_output_is_refused(tmp_path):
    result = measure(with_program(tmp_path, "slurm", "yes RUNNING"), batchjobs.PROBE)
    assert result.reason == "squeue printed more than 64 MiB"


@pytest.mark.parametrize(
    ("lrms", "body"),
    [
        *((lrms, ":") for lrms in PROGRAMS),
        ("condor", "echo All queues are empty"),
        ("lsf", "echo No unfinished job found >&2; exit 255"),
        ("lsf", "echo Welcome; echo Hello >&2; echo No unfinished job found >&2"),
        ("slurm", "echo CLUSTER: alpha"),
        ("slurm", "echo Loading slurm >&2; echo squeue: error: Ignoring obsolete option >&2"),
        ("pbspro", "echo Downtime; echo Job id Name User; echo ------ ----"),
        ("ll", "echo llq: There is currently no job status to report."),
    ],
)
def test_an_empty_queue_is_zero(tmp_path, lrms, body):
    assert counts(with_program(tmp_path, lrms, body)) == {"PENDING": 0, "RUNNING": 0}


@pytest.mark.parametrize("lrms", PROGRAMS)
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("echo cannot reach the server >&2; exit 1", "status 1: cannot reach the server"),
        ("kill -9 $$", "status -9"),
        (r"printf 'Usage: something \377 else\n'", "cannot read the batch system's line"),
        (None, "No such file or directory"),
    ],
)
def test_a_batch_system_that_does_not_answer_is_never_zero(tmp_path, lrms, body, reason):
    config = with_program(tmp_path, lrms, body)
    if body is None:
        (tmp_path / "a bin" / PROGRAMS[lrms]).unlink()
    outcome = measure(config, batchjobs.PROBE)
    assert (outcome.status, outcome.values) == ("failed", ())
    assert reason in outcome.reason


@pytest.mark.parametrize(
    ("lrms", "options", "variables", "expected"),
    [
        ("slurm", "", "[$SQUEUE_USERS]", "[] -a -h -r -o %T"),
        (
            "condor",
            "condor_config = /c",
            "$CONDOR_CONFIG $_condor_CONDOR_Q_ONLY_MY_JOBS",
            "/c false",
        ),
        ("sge", "sge_root = /r\nsge_cell = c", "$SGE_ROOT $SGE_CELL", "/r c -u * -g d"),
        ("lsf", "lsf_profile_path = {}/profile", "$LSF_ENVDIR", "/lsf -w -u all"),
    ],
)
def test_the_command_gets_arcs_settings(tmp_path, monkeypatch, lrms, options, variables, expected):
    monkeypatch.setenv("SQUEUE_USERS", "me")
    (tmp_path / "profile").write_text("echo chatter; export LSF_ENVDIR=/lsf")
    body = f'echo "{variables}" "$@" > {tmp_path}/seen'
    counts(with_program(tmp_path, lrms, body, options.format(tmp_path)))
    assert (tmp_path / "seen").read_text().startswith(expected)


def test_arc5_gives_the_path_in_common_and_in_quotes(tmp_path):
    script(tmp_path / "squeue", "echo RUNNING")
    arc = f'[common]\nlrms="SLURM"\nslurm_bin_path="{tmp_path}"\n[grid-manager]'
    assert counts(configure(tmp_path, arc))["RUNNING"] == 1


def test_fork_runs_what_arc_has_given_it(tmp_path):
    root = make_controldir(tmp_path / "c", [("processing", "INLRMS"), ("finished", "FINISHED")])
    config = configure(tmp_path, f"[lrms]\nlrms = fork\n[arex]\ncontroldir = {root}")
    assert counts(config) == {"PENDING": 0, "RUNNING": 1}


@pytest.mark.parametrize("arc", ["", "[lrms]\nlrms = boinc"])
def test_no_known_batch_system_is_no_data(tmp_path, arc):
    outcome = measure(configure(tmp_path, arc), batchjobs.PROBE)
    assert (outcome.status, outcome.values) == ("nodata", ())


def hanging_squeue(tmp_path):
    return with_program(
        tmp_path, "slurm", f"echo RUNNING; sleep 600 & echo $! > {tmp_path}/pid; wait"
    )


def has_ended(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_command_that_hangs_is_killed_with_its_children(tmp_path):
    outcome = measure(hanging_squeue(tmp_path), replace(batchjobs.PROBE, timeout=2))
    assert (outcome.status, outcome.values) == ("timeout", ())
    wait_for(lambda: has_ended(tmp_path / "pid"))


def test_a_process_that_is_ending_kills_even_a_command_that_has_only_just_started(
    tmp_path, monkeypatch
):
    def slow_to_return(*args, start=subprocess.Popen, **options):
        process = start(*args, **options)
        time.sleep(0.3)  # As on a busy host, where the command runs first.
        return process

    monkeypatch.setattr(subprocess, "Popen", slow_to_return)
    monkeypatch.setattr("systemdata.programs._START_SECONDS", 200)
    probe = replace(batchjobs.PROBE, timeout=500)
    threading.Thread(target=measure, args=(hanging_squeue(tmp_path), probe), daemon=True).start()
    wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    kill_programs()
    wait_for(lambda: has_ended(tmp_path / "pid"))
