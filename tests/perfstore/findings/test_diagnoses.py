"""The table of diagnoses, severity, and which findings make one incident."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.diagnoses.table import cases
from perfstore.findings import Finding, Lead, incidents
from perfstore.findings.causes import is_only_backlog
from perfstore.findings.diagnosis import diagnose, summary
from perfstore.findings.paragraphs import paragraphs
from perfstore.simulator import simulate
from tests.support.playing import alerting, playing

ONSET = datetime(2026, 3, 2, 6, 10, tzinfo=UTC)


def at(minutes):
    return ONSET + timedelta(minutes=minutes)


def found(kind, name="sysinfo sample", began=0, ended=None, **params):
    return Finding("ce1", kind, at(began), ended and at(ended), *name.split(), params)


def slower(name, began=0, ended=None, was=0.1, ratio=4, lead=None, **params):
    leads = (Lead(lead, {"path": "/a"}, "count", 1, 9, 0.9, True, 50),) if lead else ()
    sizes = {"before": {"p50": was}, "after": {"p50": was * ratio}, "ratio": ratio}
    return replace(found("slower", name, began, ended, **params), **sizes, moved_with=leads)


def failing(name, began=0, ended=None, **params):
    sizes = {"before": {"failed": 0.01}, "after": {"failed": 0.9}}
    return replace(found("failing", name, began, ended, **params), **sizes)


def starved(finding):
    return replace(finding, figures={"cpu": "exhausted"})


def grouped(*findings):
    told = incidents(diagnose(findings))
    return sorted((each.head.diagnosis or "none", len(each.findings)) for each in told)


PRESENT = re.compile(r"\b(is|are|has|have|will|fails?|keeps|answers|(?<!{)since)\b")
SQUEUE = slower("backends lrmscalltiming", lrms="slurm", command="squeue")


@pytest.mark.parametrize(
    ("finding", "diagnosis"),
    [
        (SQUEUE, "batch-slow"),
        (slower("infosys lrmscalltiming"), "batch-slow"),
        (slower("backends lrmscalltiming", lead="arcversion"), "change"),
        (slower("arex SCAN-JOBS", lead="controldirfiles"), "controldir-large"),
        (slower("backends jobhandlingtiming", lead="controldirreadcount"), "controldir-large"),
        (slower("arex SCAN-JOBS", lead="fslatency"), "filesystem-slow"),
        (slower("arex SCAN-JOBS"), None),
        (slower("infosys infosysphase", lead="memavailable"), None),
        (slower("infosys infosysphase"), "infosys-slow"),
        (found("stopped", "infosys infosysphase"), "infosys-slow"),
        (slower("data transfertime", deliveryhost="dds1"), "storage-slow"),
        (failing("data transferfailed", deliveryhost="dds1"), "storage-failing"),
        (failing("backends lrmscalltiming", command="sbatch"), "submission-failing"),
        (failing("data transferfailed"), "storage-failing"),
        (slower("arex jobstage", stage="stagein"), "storage-slow"),
        (slower("data transfertime", lead="diskfree"), None),
        (slower("app step"), None),
        (starved(SQUEUE), "cpu"),
        (starved(slower("backends lrmscalltiming", ratio=100)), "batch-slow"),
        (starved(slower("arex SCAN-JOBS", lead="controldirfiles")), "controldir-large"),
        (Finding("ce1", "silent", ONSET), "host-silent"),
    ],
)
def test_a_finding_gets_its_diagnosis_a_summary_and_advice(finding, diagnosis):
    (told,) = diagnose([finding])
    assert told.diagnosis == diagnosis
    assert told.summary.endswith(".") and "{" not in told.summary + told.advice
    assert told.advice.endswith(".")
    assert Finding.from_row(told.as_row()) == told
    assert not PRESENT.search(summary(replace(told, ended=at(30))))


def test_every_diagnosis_has_words_for_when_it_is_over():
    assert not [each.over for each in cases() if PRESENT.search(each.over) or len(each.over) < 10]


@pytest.mark.parametrize(
    ("was", "ratio", "rate", "severity"),
    [
        (24e-6, 1.6, 10, "notice"),
        (24e-6, 50, 1, "notice"),
        (24e-6, 50, 100, "critical"),
        (0.1, 4, 0.001, "warning"),
        (0.1, 10, 0.001, "critical"),
        (0.1, 1.1, 1, "notice"),
        (0.007, 2, 0.1, "notice"),
        (0.007, 2, 2, "warning"),
        (0.007, 4, 0.1, "warning"),
        (0.04, 2, 0.1, "warning"),
    ],
)
def test_a_slowdown_alerts_only_if_it_is_felt(was, ratio, rate, severity):
    (told,) = diagnose([replace(slower("app step", was=was, ratio=ratio), rate=rate)])
    assert (told.severity, told.alerts) == (severity, severity != "notice")


def test_advice_fits_the_batch_system():
    slurm, condor = diagnose([SQUEUE, slower("backends lrmscalltiming", lrms="condor")])
    assert "sdiag" in slurm.advice and "sdiag" not in condor.advice


@pytest.mark.parametrize(
    ("finding", "step"),
    [
        (failing("backends lrmscalltiming", command="squeue"), "Run that command by hand"),
        (found("stopped", "backends controldirscantiming"), "Look for its scanner"),
        (slower("app step"), "Compare its onset"),
    ],
)
def test_a_finding_with_no_diagnosis_still_gets_a_step_that_fits_it(finding, step):
    (told,) = diagnose([finding])
    assert told.diagnosis is None and step in told.advice


def test_the_sample_that_an_incident_is_about_is_not_also_its_lead():
    symptom = replace(slower("arex SCAN-JOBS", lead="arexheartbeat"), kind="stopped")
    (incident,) = incidents(diagnose([found("down", "sysinfo arexheartbeat"), symptom]))
    assert len(incident.findings) == 2 and incident.leads == ()


def test_a_frozen_arex_is_one_incident_however_many_timings_stop():
    stops = [found("stopped", f"arex step{number}", began=number) for number in range(14)]
    assert grouped(*stops, found("down", "sysinfo arexheartbeat", began=5)) == [("arex-down", 15)]


@pytest.mark.parametrize(("process", "sizes"), [("CEinfo.pl", [2]), ("arched", [1, 1])])
def test_a_large_control_directory_takes_in_what_the_providers_cpu_slows(process, sizes):
    script = slower("backends logscantiming", 60, lead="arccpuusage", ratio=3)
    script = replace(
        script, moved_with=(replace(script.moved_with[0], params={"process": process}),)
    )
    found = grouped(slower("infosys infosysphase", lead="controldirfiles"), script)
    assert [size for _, size in found] == sizes


def test_a_slow_batch_system_takes_in_what_waits_for_it():
    symptoms = slower("backends jobsubmissiontiming", 30), slower("infosys infosysphase", -10)
    assert grouped(SQUEUE, *symptoms) == [("batch-slow", 3)]


@pytest.mark.parametrize(
    "pair",
    [
        (failing("data storagefailures", 0, 30, storage="a"), found("full", began=35, path="/s")),
        (failing("data transferfailed", 0, 30), found("full", began=35, path="/s")),
        (failing("arex jobturnaround", node="wn1"), failing("arex jobturnaround", node="wn2")),
        (failing("arex jobturnaround", node="wn1"), SQUEUE),
        (SQUEUE, slower("backends jobcreationtiming", began=24 * 60)),
        (found("filling", path="/s"), failing("data transferfailed")),
        (SQUEUE, slower("infosys controldirreadtiming")),
        (starved(slower("arex SCAN-JOBS")), slower("backends lrmscalltiming", ratio=100)),
        (starved(slower("arex SCAN-JOBS")), slower("data storagetime", storage="se1")),
        (SQUEUE, slower("infosys infosysphase", phase="GMJobsInfo")),
        (SQUEUE, slower("arex jobstage", stage="stagein")),
        (SQUEUE, slower("arex SCAN-MARKS", was=1e-5)),
        (found("down", ended=60), slower("backends jobhandlingtiming", 150)),
        (found("down", ended=60), slower("backends lrmscalltiming", 70)),
        (found("standstill", began=120), slower("backends controldirscantiming")),
        (slower("app one"), slower("app two", began=120)),
        (slower("backends lrmscalltiming", was=1e-5), slower("backends jobhandlingtiming", 60)),
    ],
)
def test_unrelated_trouble_is_not_merged(pair):
    assert [size for _, size in grouped(*pair)] == [1, 1]


def test_a_storage_host_that_is_named_only_when_its_jobs_end_heads_the_slow_transfers():
    named = slower("data storagetime", began=180, storage="se1")
    (incident,) = incidents(diagnose([slower("arex jobstage", stage="stagein"), named]))
    assert incident.head.params == {"storage": "se1"}


def test_a_standstill_takes_in_the_scan_that_its_waiting_jobs_slow():
    scan = slower("backends controldirscantiming", 30, lead="batchjobs")
    assert grouped(found("standstill", "sysinfo batchjobs"), scan) == [("jobs-not-starting", 2)]


@pytest.mark.parametrize(
    ("kind", "diagnosis"), [("down", "arex-down"), ("standstill", "jobs-not-starting")]
)
def test_catching_up_is_a_part_of_the_outage_however_long_that_was(kind, diagnosis):
    later = slower("arex jobstage", 2000, 2100), slower("backends jobhandlingtiming", 2030, 2100)
    assert grouped(found(kind, ended=1990), *later) == [(diagnosis, 3)]


@pytest.mark.parametrize(
    ("lead", "minutes", "expected"),
    [
        ("batchjobs", 130, True),
        ("batchjobs", 200, False),
        ("fslatency", 30, False),
        (None, 30, False),
    ],
)
def test_a_scan_that_slows_as_jobs_pile_up_waits_for_the_word_on_a_standstill(
    lead, minutes, expected
):
    (scan,) = diagnose([slower("backends controldirscantiming", lead=lead)])
    assert is_only_backlog(scan, [scan], at(minutes)) == expected


def test_a_usual_level_of_nothing_is_not_given_as_a_figure():
    stage = replace(slower("arex jobstage", stage="stagein"), before={"p50": 0})
    assert summary(stage).endswith("usually too short to measure).")


def test_a_summary_of_every_stage_begins_with_a_capital():
    assert summary(slower("arex jobstage")).startswith("Each stage of jobs has been ")


def test_a_symptom_that_outlasts_its_cause_heads_the_incident():
    cause, symptom = replace(SQUEUE, ended=at(60)), slower("infosys infosysphase", 10)
    (incident,) = incidents(diagnose([cause, symptom]))
    assert (incident.head.diagnosis, incident.ended) == ("infosys-slow", None)


def test_a_paragraph_leads_with_the_diagnosis_and_what_to_do():
    other = slower("backends jobsubmissiontiming", ratio=20, lead="batchjobs")
    lines = list(paragraphs(diagnose([other, SQUEUE]), ZoneInfo("Europe/Oslo")))
    assert lines[0].startswith("CRITICAL ce1: The batch system answers slowly: ")
    assert "07:10 CET" in lines[0] and "sdiag" in lines[1]
    assert [line.split(":")[0].strip() for line in lines[2:4]] == ["Also", "Likeliest lead"]


@given(st.text(min_size=1, max_size=200))
def test_a_name_that_a_host_chose_stays_text(name):
    node = replace(failing("arex jobturnaround", node=name), figures={"failed": "9", "jobs": "9"})
    (told,) = diagnose([node])
    assert told.diagnosis == "node-failing" and name[:80] in summary(told)


def test_a_name_in_a_command_is_quoted_for_the_shell():
    node = replace(failing("arex jobturnaround", node="a; reboot"), figures={"lrms": "condor"})
    assert "`condor_drain 'a; reboot'`" in diagnose([node])[0].advice


def test_an_edit_of_arc_conf_at_the_onset_is_the_diagnosis(tmp_path):
    host = simulate("edited-config", 1, end=ONSET, days=2, size=4, hours_ago=5)
    with playing(tmp_path, host) as player:
        (incident,) = alerting(player.until(host.end))
    assert incident.head.diagnosis == "change"
    assert "when arc.conf was edited ([arex] wakeupperiod): " in incident.head.summary


@pytest.mark.parametrize(
    ("scenario", "advice"), [("no-idle-cpu", "See who"), ("everything", "`st`")]
)
def test_a_host_that_is_short_of_cpu_has_one_incident(tmp_path, scenario, advice):
    host = simulate(scenario, 1, end=ONSET, days=2, size=4, hours_ago=5)
    with playing(tmp_path, host) as player:
        (incident,) = alerting(player.until(host.end))
    assert incident.head.diagnosis == "cpu" and advice in incident.head.advice
    assert {"backends", "infosys", "data"} <= {each.system for each in incident.findings}
