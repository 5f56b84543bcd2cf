import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.reading.line import read_line
from perflog.internal.reading.shapes import own, tabbed
from perflog.internal.records.line import UNITS, format_record
from perflog.internal.records.metrics import CATALOGUE, STATE_CHANGE
from perflog.internal.records.record import Record, parse_time
from tests.perflog.internal.reading.lines import CASES, brief, parse, records

LOCAL = "[2026-12-25 09:53:47]"
UTC = "2026-12-25T08:53:47Z"
HEAD = "2016-02-21 12:12:34, ce1, ARC 5.0.4"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["line"][20:70])
def test_sample_line_gives_exactly_its_records(case):
    assert [item.as_dict() for item in parse(f"{case['line']}\n".encode())] == case["records"]


@pytest.mark.parametrize(
    ("script", "label", "metric", "params"),
    [
        *(
            (f"submit-{lrms}-job", label, metric, {})
            for lrms in ("condor", "ll", "lsf", "sge", "pbs")
            for label, metric in (
                ("JobScriptCreation", "jobcreationtiming"),
                ("JobSubmission", "jobsubmissiontiming"),
            )
        ),
        ("submit-pbs-job", "JobSiubmission", "jobsubmissiontiming", {}),
        ("scan-pbs-job", "ControlDirTraversal", "controldirscantiming", {}),
        ("scan-pbs-job", "JobProcessing", "jobhandlingtiming", {}),
        ("scan-condor-job", "condor_q", "lrmscalltiming", {"command": "condor_q"}),
        ("scan-condor-job", "ControlDirTraversalAndProcessing", "jobhandlingtiming", {}),
        ("scan-ll-job", "llq -r %st %id", "lrmscalltiming", {"command": "llq -r %st %id"}),
        ("scan-ll-job", "JobHandling, Handled= 7", "jobhandlingtiming", {"handled": "7"}),
        ("scan-lsf-job", "bjobs -a -u all", "lrmscalltiming", {"command": "bjobs -a -u all"}),
        ("scan-lsf-job", "JobProcessing, T=9 D=", "jobhandlingtiming", {"total": "9"}),
        ("scan-sge-job", "qstat -u '*'", "lrmscalltiming", {"command": "qstat -u '*'"}),
        ("scan-sge-job", "control dir traversal", "controldirscantiming", {}),
    ],
)
def test_script_label(script, label, metric, params):
    params = {"lrms": script.split("-")[1], **params}
    for number in ("1.250", "1,250"):
        assert brief(f"{LOCAL} {script}, {label}: {number}") == [(metric, params, 1.25, "s")]


@pytest.mark.parametrize(
    "line",
    [
        f"{LOCAL} submit-slurm-job, JobSubmission: ",
        f"{LOCAL} submit-slurm-job, JobSubmission: -3599.874",
        f"{LOCAL} Control dir:  ",
        f"{LOCAL} Slapd:",
    ],
)
def test_line_without_a_measurement_is_neither_record_nor_fault(line):
    assert brief(line) == []


@pytest.mark.parametrize(
    ("resident", "size"), [("45m", 45 * 2**20), ("9000", 9000 * 1024), ("1,5g", 3 * 2**29)]
)
def test_top_row(resident, size):
    row = f"{LOCAL} A-Rex:  1234 root 20 0 1.2g {resident} 9000 S 2.0 0.6 1:23.45 arched"
    assert brief(row) == [
        ("arccpuusage", {"process": "arched"}, 0.02, "ratio"),
        ("arcmemory", {"process": "arched"}, size, "B"),
    ]


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("SCAN-JOBS-ALL\t*\t5 nS", ("SCAN-JOBS-ALL", {}, 5e-9, "s")),
        ("accepted-preparing  aB1  1,5 MS", ("ACCEPTED-PREPARING", {"jobid": "aB1"}, 0.0015, "s")),
        ("dtr_TOTAL 3 0ns", ("numberofdtr", {}, 3, "count")),
        ("DeliveryTransferTime\td\t5\t0 nS", ("transfertime", {"dtr": "d"}, 5e-9, "s")),
        (
            "SchedulerTransferTimeDds1\td\t5 nS",
            ("schedulertime", {"dtr": "d", "deliveryhost": "Dds1"}, 5e-9, "s"),
        ),
        (
            "DeliveryTransferTime_h\td\t0\t0 ns",
            ("transferfailed", {"dtr": "d", "deliveryhost": "h"}, 1, "count"),
        ),
    ],
)
def test_tab_separated(rest, expected):
    assert brief(f"{UTC}\t{rest}") == [expected]


@pytest.mark.parametrize(
    ("rest", "params", "value"),
    [
        (
            "file,.local,0.0123,40",
            {"scope": "file", "target": ".local", "executions": "40"},
            0.0123,
        ),
        ("file,.diag,2,40", {"scope": "file", "target": ".diag", "executions": "40"}, 2),
        ("all,controldir,1,25", {"scope": "all", "target": "controldir"}, 1.25),
    ],
)
def test_infosys(rest, params, value):
    line = f"{UTC},ce1,6.17.0,infosys,ControlDirReadTiming,{rest}"
    assert brief(line) == [("controldirreadtiming", params, value, "s")]


@pytest.mark.parametrize("metric", CATALOGUE, ids=lambda metric: metric.name)
@pytest.mark.parametrize("number", ["2.5", "2,5"])
def test_positional_form_of_every_catalogue_metric(metric, number):
    name = "SUBMIT-INLRMS" if metric.name == STATE_CHANGE else metric.name
    params = {key: f"some {key}" for key in metric.parameters}
    fields = [HEAD, metric.system, "-", "-", name.swapcase(), *params.values()]
    assert brief(", ".join([*fields, number])) == [(name, params, 2.5, metric.unit)]


@pytest.mark.parametrize(
    ("rest", "params"),
    [
        ("arcversion, 5.0", {"version": "5.0"}),
        ("opsys, CentOS 7, 1", {"name": "CentOS 7"}),
        ("cpuinfo, Xeon, 1", {"model": "Xeon", "cpus": "1"}),
    ],
)
def test_positional_facts_need_no_value(rest, params):
    assert brief(f"{HEAD}, sysinfo, -, -, {rest}") == [(rest.split(",")[0], params, 1, "count")]


def test_positional_comma_is_a_separator_where_a_parameter_is_still_needed():
    assert brief(f"{HEAD}, backends, -, -, jobcreationtiming, SLURM, 4711,3") == [
        ("jobcreationtiming", {"lrms": "slurm", "jobid": "4711"}, 3, "s")
    ]


def test_positional_command_may_hold_a_time():
    ((_, params, value, _),) = brief(
        f"{HEAD}, backends, -, -, lrmscalltiming, slurm, sacct -S 2016-02-21T12:00:00, 1.5"
    )
    assert (params["command"], value) == ("sacct -S 2016-02-21T12:00:00", 1.5)


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        (
            "Backends,-,-,LrmsCallTiming,a=1; b=2;,78MS",
            ("lrmscalltiming", {"a": "1", "b": "2"}, 0.078, "s"),
        ),
        ("data, -, -, dtrsize, -, 1,5 kb", ("dtrsize", {}, 1536, "B")),
        ("data, -, -, numberofdtr, , 16", ("numberofdtr", {}, 16, "count")),
        ("app, -, -, LoadAvg, -, 250e-3 s", ("LoadAvg", {}, 0.25, "s")),
        ("app, -, -, m, k=%ED%A0%80 5%, 1 count", ("m", {"k": "\ufffd" * 3 + " 5%"}, 1, "count")),
    ],
)
def test_our_line_as_a_person_might_type_it(rest, expected):
    assert brief(f"{UTC}, ce1, -, {rest}") == [expected]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("hello", "does not start with a time"),
        ("2026-13-25T08:53:47Z\tSCAN-JOBS\t*\t5 ns", "not a real time"),
        ("9999-12-25T08:53:47Z\tSCAN-JOBS\t*\t5 ns", "not between 1970 and 2199"),
        ("[0001-01-01 00:00:00] LoadAVG: 1 2 3", "not between 1970 and 2199"),
        (f"{UTC}\tSCAN-JOBS\t*\t220", "not a duration with its unit"),
        (f"{UTC}\tDTRSize\t4000\t0 ns", "expected 5 fields, found 4"),
        (f"{UTC}\tNews\t*\t5 ns", "not a name that A-REX"),
        (f"{LOCAL} scan-slurm-job, Lunch: 1.000", "not a label"),
        (f"{LOCAL} LoadAVG: 1 nan 3", "not a number"),
        (f"{UTC}, h, -, app, -, -, m, -, 1e999 s", "too large"),
        (f"{UTC}, h, -, app, -, -, m, -, 1 parsec", "no known unit"),
        (f"{UTC}, h, -, app, -, -, m, -, 1", "has no unit"),
        (f"{UTC}, h, -, ../x, -, -, m, -, 1 s", "cannot name a system"),
        (f"{HEAD}, app, -, -, m, a, b, 1 s", "not in the catalogue"),
        (f"{HEAD}, data, -, -, numberofdtr, a, 1", "too many parameters"),
        (f"{HEAD}, data, -, -, dtrsize, a, 1 s", "not in B"),
    ],
)
def test_unreadable_line_is_rejected_with_its_number_and_cause(line, cause):
    (item,) = parse(f"\n{line}\n".encode())
    assert (item.line, item.text) == (2, line)
    assert cause in item.cause


def test_an_offset_counts_for_more_than_the_zone():
    (record,) = parse(b"2026-12-25 12:00:00.5-0330 SCAN-JOBS * 5 ns\n")
    assert record.time == parse_time("2026-12-25T15:30:00.500000Z")


_TRAPS = ["[2026-12-25 09:53:47] LoadAVG: 1 2 3 ", "2026-12-25T08:53:47.123456Z", "#", "%torn", "-"]
_TEXT = st.text(max_size=8) | st.sampled_from(_TRAPS)
_NAME = _TEXT.filter(bool)
_RECORDS = st.builds(
    Record,
    st.just(parse_time("2026-12-25T08:53:47.123456Z")),
    *(st.none() | _NAME, st.none() | _NAME, st.just("app"), st.none() | _NAME, st.none() | _NAME),
    _NAME,
    st.dictionaries(_TEXT, _TEXT, max_size=3),
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from([unit for unit in UNITS if unit != "s"]),
)


@given(_RECORDS)
def test_any_record_makes_the_round_trip_by_either_path(record):
    line = format_record(record)
    assert own.read_exact(line.decode()) == record
    assert parse(b" " + line) == [record]


@given(_RECORDS, _RECORDS, st.data())
def test_text_in_a_torn_line_is_never_a_record(torn, whole, data):
    line = format_record(torn)
    head = line[: data.draw(st.integers(1, len(line) - 2))]
    assert records(parse(head)) == []
    assert records(parse(head + b"%torn\n")) == []
    assert records(parse(head + format_record(whole))) == [whole]


_TABBED = [
    "A-B\tjob\t{} ns",
    "DTR_total\t{}\t0 nS",
    "DTRSize\ta...b\t{}\t0 ns",
    "DeliveryTransferTime_\ta...b\t{}\t0 ns",
    "SchedulerTransferTime_dds-1.example.org\ta...b\t{} ns",
]


@given(st.sampled_from(_TABBED), st.integers(1, 10**15 - 1))
def test_tab_separated_fast_path_agrees_with_the_slow(shape, number):
    line = f"{UTC}\t{shape.format(number)}"
    time, content = read_line(line)
    assert [tabbed.read_exact(f"{line}\n")] == [
        each._replace(time=time) for each in content.records
    ]
