"""The Perl hook in ARC's real information provider. tests/arc7 runs these on ARC 7 too."""

import re

import pytest

from tests.interop.rigs.provider import BIN, Provider
from tests.interop.rigs.sandbox import HOST

_PBS = {
    "qmgr": "echo 'pbs_version = PBSPro_20.0'",
    "pbsnodes": r"printf 'node1\n     state = free\n     np = 4\n\n'",
    "qstat": r"[ $1 = -f ] || printf 'Queue: main\n    enabled = True\n    started = True\n'",
}
#: For each back end: its module, and enough of its commands' output to keep that module going.
BACK_ENDS = {
    "condor": (
        "Condor",
        {
            "condor_version": "echo '$CondorVersion: 23.9.6 2024-08-08 $'",
            "condor_status": "",
            "condor_q": "exit 3",
        },
    ),
    "pbs": ("PBS", _PBS),
    "pbspro": ("PBSPRO", _PBS),
    "lsf": ("LSF", dict.fromkeys(["lsid", "lshosts", "bhosts", "bqueues", "bjobs"], "echo")),
    "sge": ("SGEmod", dict.fromkeys(["qstat", "qconf", "qhost", "qsub"], "echo SGE 8.1.9")),
    "ll": ("LL", dict.fromkeys(["llstatus", "llclass", "llq"], "echo")),
}


@pytest.fixture
def provider(sandbox):
    provider = Provider(sandbox)
    provider.configure()
    return provider


def compared(provider, *arguments, **variables):
    """Run without the hook and with it, and return the second run once it is seen to be alike."""
    plain = provider.run(*arguments, hooked=False)
    calls = provider.calls()
    hooked = provider.run(*arguments, hooked=True, **variables)
    assert hooked.log == plain.log and "infoprovider started" in plain.log
    assert (hooked.status, hooked.xml, provider.calls()) == (plain.status, plain.xml, calls)
    return hooked


def select(run, metric, **params):
    return [r for r in run.records if r.metric == metric and params.items() <= r.params.items()]


def test_a_run_is_timed_and_its_xml_and_log_stay_the_same(provider):
    provider.configure(loglevel=5)
    jobids = provider.add_jobs(12)
    provider.sandbox.path(provider.job_file(jobids[3], "grami")).unlink()
    # ARC warns of this one, and names the handle that it read last.
    provider.sandbox.write(provider.job_file(jobids[4], "description"), "unknown\n")
    run = compared(provider)

    assert run.status == 0 and all(jobid in run.xml for jobid in jobids)
    assert "<GMJOB_DESCRIPTION> line 1" in run.log
    assert {(record.host, record.system) for record in run.records} == {(HOST, "infosys")}
    phases = select(run, "infosysphase")
    expected = [*re.findall(r"Time spent in (\w+):", run.log), "all"]
    assert [record.params for record in phases] == [{"phase": phase} for phase in expected]
    assert {"GMJobsInfo", "LRMSInfo", "GLUE2xml"} < set(expected)
    assert sum(record.value for record in phases[:-1]) < phases[-1].value

    counts = {r.params["scope"]: r.value for r in select(run, "controldirreadcount")}
    assert counts == {"job": 12, "file": 12 * 5}
    (scan,) = select(run, "controldirreadtiming", scope="all")
    (total,) = select(run, "controldirreadtotal")
    assert 0 < total.value < scan.value
    for scope in ("job", "file"):
        assert len(select(run, "controldirreadtiming", scope=scope)) == 5
    assert [record.params for record in select(run, "lrmscalltiming")] == [
        {"lrms": "slurm", "command": command}
        for command in (
            *("scontrol", "sinfo -a -h -o", "squeue -a -h -t -o"),
            *("scontrol --oneliner", "sinfo -a -h -o"),
        )
    ]


def test_the_slowest_job_and_file_are_named(provider):
    jobid = provider.add_jobs(40)[17]
    path = provider.job_file(jobid, "grami")
    provider.sandbox.shell(f"rm {path}; mkfifo {path}")
    provider.sandbox.start("slow-file", "sh", "-c", f"sleep 1 > {path}")
    run = provider.run(hooked=True, PERFLOG_INFOSYS_SLOWEST="1")
    slowest = [r for r in select(run, "controldirreadtiming") if "target" in r.params]
    assert [record.params["target"] for record in slowest] == [jobid, path]
    assert all(record.value > 0.5 for record in slowest)


def test_every_job_and_file_can_be_recorded(provider):
    jobids = provider.add_jobs(12)
    run = provider.run("--splitjobs", hooked=True, PERFLOG_INFOSYS_SLOWEST="all")
    jobs = select(run, "controldirreadtiming", scope="job")
    assert sorted(record.params["target"] for record in jobs) == sorted(jobids)
    files = select(run, "controldirreadtiming", scope="file")
    (total,) = select(run, "controldirreadtotal")
    assert len(files) == 12 * 5 and sum(r.value for r in files) == pytest.approx(total.value, 1e-3)


def test_a_slow_a_killed_and_a_broken_command_show_as_such(provider):
    provider.script(squeue="sleep 0.3; exit 9", scontrol="env | grep PERFLOG >&2; kill $$")
    provider.sandbox.write(f"{BIN}/sinfo", "#!/no/such/shell\n", 0o755)
    run = compared(provider)
    (squeue,) = select(run, "lrmscalltiming", command="squeue -a -h -t -o", exit="9")
    assert squeue.value >= 0.3
    assert select(run, "lrmscalltiming", command="scontrol --oneliner", exit="143")
    assert len(select(run, "lrmscalltiming", command="sinfo -a -h -o", exit="127")) == 2


def test_a_phase_that_ends_the_provider_is_recorded_with_the_status(provider):
    provider.sandbox.path(f"{BIN}/squeue").unlink()
    run = compared(provider)
    assert run.status == 1
    failed = select(run, "infosysphase", exit="1")
    assert [record.params["phase"] for record in failed] == ["LRMSInfo", "all"]


@pytest.mark.parametrize("lrms", BACK_ENDS)
def test_each_command_of_another_back_end_is_recorded_once(provider, lrms):
    module, commands = BACK_ENDS[lrms]
    if not provider.sandbox.path(f"/usr/share/arc/{module}.pm").exists():
        pytest.skip(f"this ARC has no {lrms} back end")
    options = f"{lrms.removesuffix('pro')}_bin_path = {BIN}"
    others = "lsf_profile_path = /dev/null\ncondor_config = /dev/null\nsge_root = /run"
    provider.configure(lrms, f"{options}\n{others}")
    provider.script(**commands)
    provider.add_jobs(1)
    calls = select(compared(provider), "lrmscalltiming", lrms=lrms)
    programs = [record.params["command"].split()[0] for record in calls]
    assert sorted(programs) == sorted(provider.calls()) and len(programs) >= 2
    failed = {r.params["command"].split()[0]: r.params["exit"] for r in calls if "exit" in r.params}
    assert failed == ({"condor_q": "3"} if lrms == "condor" else {})


def test_the_switch_and_an_unwritable_directory_leave_the_provider_as_it_was(provider):
    assert compared(provider, PERFLOG_INFOSYS="No").records == []
    assert compared(provider, PERFLOG_INFOSYS_DIR="/proc/perfdata").records == []
