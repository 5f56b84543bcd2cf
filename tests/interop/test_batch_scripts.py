"""The hooks, in ARC's own scripts for each batch system. tests/arc7 runs these tests on ARC 7."""

import subprocess
from collections import Counter

import pytest

from tests.interop.rigs.back_end import COMMANDS, JOB, BackEnd
from tests.support.commands import ROOT


@pytest.mark.parametrize("shell", ["dash", "bash --posix"])
@pytest.mark.parametrize("lrms", COMMANDS)
def test_each_call_and_step_is_timed_once_and_the_job_fares_the_same(sandbox, lrms, shell):
    back_end = BackEnd(sandbox, lrms, shell)
    plain = back_end.run_job()
    back_end.switch_on_hooks()
    hooked = back_end.run_job()
    assert hooked.calls.splitlines() == plain.calls.splitlines()
    assert hooked.said.splitlines() == plain.said.splitlines()
    assert hooked.verdict == plain.verdict

    records = back_end.records()
    calls = [record for record in records if record.metric == "lrmscalltiming"]
    assert Counter(call.params["command"].split()[0] for call in calls) == Counter(hooked.commands)
    assert {call.subsystem.split("-")[0] for call in calls} == {"submit", "cancel", "scan"}
    # Only the scanner's listing of all jobs belongs to none.
    assert [call.params.get("jobid") for call in calls if call.params.get("jobid") != JOB] == [None]

    # ARC 7.0.0's scanners for these batch systems miss the job's end, with or without the hooks.
    assert hooked.verdict or (back_end.is_arc7 and lrms in ("pbs", "pbspro", "lsf", "sge"))
    is_expected = {
        ("jobcreationtiming", JOB): True,
        ("jobsubmissiontiming", JOB): True,
        ("controldirscantiming", None): lrms != "condor" or back_end.is_arc7,
        ("jobhandlingtiming", None): lrms != "sge",
        ("logscantiming", JOB): hooked.verdict and lrms in ("slurm", "condor", "sge"),
        ("finishedjobprocessingtiming", JOB): hooked.verdict,
    }
    steps = {(r.metric, r.params.get("jobid")) for r in records if r.metric != "lrmscalltiming"}
    assert steps == {step for step in is_expected if is_expected[step]}


@pytest.mark.parametrize("lrms", ["pbs", "pbspro"])
def test_parsing_the_pbs_servers_log_is_timed(sandbox, lrms):
    back_end = BackEnd(sandbox, lrms, "dash")
    back_end.write_pbs_log()
    back_end.switch_on_hooks()
    verdict = back_end.run_job().verdict
    assert verdict == "0\n" or (back_end.is_arc7 and lrms == "pbspro")
    job = ("finishedjobprocessingtiming", {"lrms": lrms, "jobid": JOB, "finishstate": "completed"})
    log = ("logscantiming", {"lrms": lrms, "scope": "all"})
    scanner = [(r.metric, r.params) for r in back_end.records() if r.subsystem.startswith("scan")]
    assert scanner == ([job, log] if verdict else [log])


def test_shellcheck_accepts_the_hooks():
    scripts = [ROOT / "etc/arc-arex.sh", *ROOT.glob("etc/arex-hooks/*.sh")]
    subprocess.run(["shellcheck", *scripts], check=True)
