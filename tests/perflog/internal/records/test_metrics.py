"""Run this module with `python -m` to write the table in docs/reference/metrics.md afresh."""

import re
from typing import get_args

import pytest

from perflog import arex, backends, data, infosys
from perflog.internal.records.line import SYSTEM_NAME
from perflog.internal.records.metrics import CATALOGUE, STATE_CHANGE, Role, find_metric, meaning_of
from perflog.internal.records.units import UNITS
from tests.perflog.internal.reading.lines import brief
from tests.perflog.written import facts, records
from tests.support.commands import ROOT

PAGE = ROOT / "docs/reference/metrics.md"
MARK = "<!-- The rest is generated: python -m tests.perflog.internal.records.test_metrics -->\n"

#: For each row of the four subsystems, its function and a call of it.
CALLS = {
    ("arex", STATE_CHANGE): (arex.state_change, "j1", "ACCEPTED", "preparing"),
    ("arex", "SCAN-JOBS"): (arex.scan_jobs,),
    ("arex", "SCAN-JOBS-NEW"): (arex.scan_new_jobs,),
    ("arex", "SCAN-JOBS-OLD"): (arex.scan_old_jobs,),
    ("arex", "SCAN-JOBS-ALL"): (arex.scan_all_jobs,),
    ("arex", "SCAN-MARKS"): (arex.scan_marks,),
    ("arex", "SCAN-MARKS-NEW"): (arex.scan_new_marks,),
    ("arex", "GENERATE-XML"): (arex.generate_xml,),
    ("infosys", "controldirreadtiming"): (infosys.controldir_read, "job", "j1"),
    ("infosys", "lrmscalltiming"): (infosys.lrms_call, "slurm", "sinfo"),
    ("data", "deliveryload"): (data.delivery_load, 0.5, "dds1"),
    ("data", "numberofdtr"): (data.dtr_count, 16),
    ("data", "dtrsize"): (data.dtr_size, "d1", 4000, "dds1"),
    ("data", "dtrthroughput"): (data.dtr_throughput, "d1", 8.5e6, "dds1"),
    ("data", "transfertime"): (data.transfer, "d1", "dds1"),
    ("data", "schedulertime"): (data.scheduling, "d1", "dds1"),
    ("data", "filestransferred"): (data.files_transferred, 3, "dds1"),
    ("data", "bytestransferred"): (data.bytes_transferred, 9000, "dds1"),
    ("data", "transferfailed"): (data.transfer_failed, "d1", "dds1"),
    ("backends", "lrmscalltiming"): (backends.lrms_call, "slurm", ["squeue"]),
    ("backends", "jobcreationtiming"): (backends.job_creation, "slurm", "j1"),
    ("backends", "jobsubmissiontiming"): (backends.job_submission, "slurm", "j1"),
    ("backends", "controldirscantiming"): (backends.controldir_scan, "slurm"),
    ("backends", "logscantiming"): (backends.log_scan, "pbs", "j1"),
    ("backends", "finishedjobprocessingtiming"): (backends.finished_job, "pbs", "j1", "failed"),
    ("backends", "jobhandlingtiming"): (backends.job_handling, "slurm"),
}
#: What writes the rows that have no function. The rest are written by `systemdata`.
WRITERS = {
    "controldirentries": "",
    "infosysphase": "the provider's hook",
    "controldirreadcount": "the provider's hook",
    "controldirreadtotal": "the provider's hook",
    "clockoffset": "`perforator`",
    "recordslost": "every writer",
}


def page():
    text = PAGE.read_text().partition(MARK)[0] + MARK
    for system in dict.fromkeys(metric.system for metric in CATALOGUE):
        text += f"\n## {'Any system' if system == 'any' else system}\n\n"
        text += "| Metric | Parameters | Unit | Meaning | Stock ARC | Ours |\n"
        text += "|---|---|---|---|---|---|\n"
        for metric in (metric for metric in CATALOGUE if metric.system == system):
            call = CALLS.get((system, metric.name))
            writer = WRITERS.get(metric.name, "`systemdata`")
            ours = f"`{system}.{call[0].__name__}`" if call else writer
            stock = "yes" if metric.stock else ""
            keys = (*metric.parameters, *(f"{key}=" for key in metric.named))
            cells = (", ".join(keys), metric.unit, metric.meaning, stock, ours)
            text += f"| `{metric.name}` | {' | '.join(cells)} |\n"
    return text


def test_the_manual_has_the_current_catalogue():
    assert PAGE.read_text() == page(), __doc__


def test_the_manual_credits_systemdata_only_with_metrics_that_its_source_names():
    folders = (ROOT / "systemdata", ROOT / "perflog/internal/jobfiles")
    source = "".join(path.read_text() for folder in folders for path in folder.rglob("*.py"))
    credited = re.findall(r"(?m)^\| `(\w+)` .* `systemdata` \|$", page())
    assert credited and [name for name in credited if name not in source] == []


def test_rows_are_well_formed_and_a_name_has_one_meaning():
    for metric in CATALOGUE:
        assert SYSTEM_NAME.fullmatch(metric.system)
        assert metric.unit in UNITS
        assert find_metric(metric.name.swapcase())[1:5] == metric[1:5]
        assert metric.role in get_args(Role)
        assert metric.bad in ("", "up", "down")
        assert metric.meaning.endswith(".")
        params = dict.fromkeys((*metric.parameters, *metric.named), "x")
        assert metric.called(params) == metric.plain.split(" | ")[0].format_map(params)
        assert metric.called({}) == metric.plain.split(" | ")[-1]
        assert "|" not in metric.title({})
        assert {key for key, _ in metric.but} <= params.keys()


def test_a_series_has_words_and_a_role_whether_or_not_it_has_a_row():
    free = meaning_of("sysinfo", "diskfree", "B")
    assert free.called({"role": "cache", "path": "/{x}"}) == "free space under /{x}"
    assert free.called({"role": "cache"}) == "free space"
    assert meaning_of("mine", "backup", "s").called({"disk": "a"}) == "backup (a)"
    assert meaning_of("mine", "backup", "s").is_judged({})
    assert meaning_of("mine", "diskfree", "s").role == "timing"
    assert meaning_of("sysinfo", "ping", "s").may_lead({})
    stage = meaning_of("arex", "jobstage", "s")
    assert [stage.is_judged({"stage": each}) for each in ("stagein", "run")] == [True, False]
    calls = [meaning_of(system, "lrmscalltiming", "s") for system in ("infosys", "backends")]
    assert [call.runs_by_clock({}) for call in calls] == [True, False]


def test_a_named_parameter_does_not_change_how_positional_lines_read():
    head = "2016-02-21 12:12:34, ce1, ARC 5.0.4, backends, -, -, lrmscalltiming, slurm, "
    params = {"lrms": "slurm", "command": "squeue -j 1,2,3"}
    assert brief(head + "squeue -j 1,2,3, 0.5") == [("lrmscalltiming", params, 0.5, "s")]
    assert find_metric("lrmscalltiming").named == ("jobid", "exit")


def test_a_state_change_is_found_under_its_own_name():
    assert find_metric("accepted-Preparing")[1:4] == ("ACCEPTED-PREPARING", ("jobid",), "s")
    assert find_metric("ACCEPTED-LUNCH") is None


@pytest.mark.parametrize(
    "metric",
    [metric for metric in CATALOGUE if (metric.system, metric.name) in CALLS],
    ids=lambda metric: f"{metric.system}-{metric.name}",
)
def test_a_rows_function_writes_it_to_its_systems_file(perf, metric):
    function, *arguments = CALLS[metric.system, metric.name]
    timer = function(*arguments)
    if metric.unit == "s":
        with timer:
            pass
    [record] = records(perf / f"{metric.system}.perflog")
    name = "ACCEPTED-PREPARING" if metric.name == STATE_CHANGE else metric.name
    assert (record.metric, tuple(record.params), record.unit) == (name, *metric[2:4])
    given = [argument for argument in arguments if isinstance(argument, (int, float))]
    assert given in ([], [record.value])


def test_a_command_given_as_arguments_reads_as_a_shell_would_take_it(perf, tmp_path):
    with backends.lrms_call("slurm", [tmp_path / "squeue", "-o", "%i %T", b"-j", 5]):
        pass
    assert records(perf)[0].params["command"] == f"{tmp_path}/squeue -o '%i %T' -j 5"


def test_what_is_not_known_is_left_out(perf):
    with backends.log_scan("pbs"), backends.job_handling("pbs", running=6, done=0):
        data.dtr_size("d1", 5)
    assert [params for _, params, _, _ in facts(records(perf))] == [
        {"lrms": "pbs", "running": "6", "done": "0"},
        {"lrms": "pbs", "scope": "all"},
        {"dtr": "d1"},
    ]


if __name__ == "__main__":
    PAGE.write_text(page())
