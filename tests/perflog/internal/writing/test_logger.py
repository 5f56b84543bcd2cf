import asyncio
import enum
import logging
import os
import stat
import threading
import time
from datetime import datetime, timezone
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perflog
from perflog.internal.files.directory import write_version
from perflog.internal.records.line import MAX_LINE, format_record
from perflog.internal.records.units import UNITS
from tests.perflog.internal.records.test_line import texts
from tests.perflog.written import facts, lost, program, records
from tests.support.commands import wait_for, write_arcconf


@pytest.fixture(params=[False, True], ids=["write-through", "buffered"])
def log(request, perf):
    return perflog.get_logger("app", buffered=request.param)


def test_a_record_has_every_field(perf, tmp_path, monkeypatch):
    conf = write_arcconf(tmp_path / "arc.conf", "[common]\nhostname = ce1.example.org")
    monkeypatch.setenv("ARC_CONFIG", str(conf))
    write_version(perf, "ARC 6.17.0")
    log = perflog.get_logger("backends", subsystem="scan", subsubsystem="a, b")
    before = datetime.now(timezone.utc)
    for _ in range(2):  # The first of a kind takes another way than the rest.
        log.timing("lrmscalltiming", 0.078, lrms="slurm", command="squeue -a")
    first, second = records(perf / "backends.perflog")
    assert before <= first.time <= second.time <= datetime.now(timezone.utc)
    origin = ("ce1.example.org", "ARC 6.17.0", "backends", "scan", "a, b")
    params = {"lrms": "slurm", "command": "squeue -a"}
    assert first[1:] == second[1:] == (*origin, "lrmscalltiming", params, 0.078, "s")


@given(
    texts.filter(bool),
    st.dictionaries(texts, texts | st.integers() | st.none(), max_size=4),
    st.integers(-(10**9), 10**9).map(lambda number: number / 1000),
    st.sampled_from(UNITS),
)
def test_the_short_way_spells_a_record_as_the_general_way_does(perf, metric, params, value, unit):
    log = perflog.get_logger("app")
    for _ in range(3):
        log.value(metric, value, unit, params=params)
    file = perf / "app.perflog"
    found = records(file)
    expected = {key: str(text) for key, text in params.items() if text is not None}
    assert facts(found) == [(metric, expected, value, unit)] * 3
    assert file.read_bytes() == b"".join(map(format_record, found))
    os.truncate(file, 0)


def test_parameters_of_any_kind_become_text(log, perf):
    class State(str, enum.Enum):
        RUN = "run"

    for _ in range(2):
        log.timing(
            "m", 1, params={"a b": 1, 2: True}, metric=1.0, self=State.RUN, no=None, s="\udc80"
        )
    log.flush()
    expected = {"a b": "1", "2": "True", "metric": "1.0", "self": "run", "s": "\ufffd"}
    assert facts(records(perf)) == [("m", expected, 1, "s")] * 2


def test_numbers_of_any_kind_are_values(log, perf):
    for value in (16, True, Decimal("0.25"), Fraction(1, 2), 1e-5, -3, 2**60):
        log.value("m", value)
    log.flush()
    assert [record.value for record in records(perf)] == [16, 1, 0.25, 0.5, 1e-5, -3, 2**60]


def test_another_unit_is_converted(perf):
    perflog.get_logger("app").value("m", 250, "ms")
    perflog.get_logger("app").value("m", 2, unit="kB")
    assert facts(records(perf)) == [("m", {}, 0.25, "s"), ("m", {}, 2048, "B")]


def test_a_long_value_is_cut_every_time(log, perf):
    for text in ("x", "x" * 10**6, "x" * 10**6):
        log.timing("m", 0.5, text=text)
    log.flush()
    assert [record.params.get("truncated") for record in records(perf)] == [None, "yes", "yes"]
    assert (perf / "app.perflog").stat().st_size < 2 * MAX_LINE + 200


class Unprintable:
    def __str__(self):
        raise RuntimeError("no")


def test_a_bad_call_is_counted_and_reported_once_but_never_raises(log, perf, caplog):
    log.timing("m", 0.5, k="v")
    for value in (float("nan"), float("inf"), "5", None, 10**400):
        log.timing("m", value)
    for metric in (None, "", 5, []):
        log.value(metric, 1)
    log.value("m", 1, "furlong")
    log.value("m", 1, k=Unprintable())
    log.value("m", 1, params=5)
    with log.timer("m", params=5):
        pass
    log.flush()
    found = records(perf)
    assert lost(found) == {"invalid": 13}
    assert sum(record.metric == "m" for record in found) == 1
    assert caplog.record_tuples == [
        ("perflog", logging.WARNING, "app records are being lost: m: the value nan is not finite")
    ]


def test_a_loss_prints_nothing_and_is_recorded_at_exit(perf):
    assert program("import logging; perflog.get_logger('app').value('m', None)") == ""
    assert lost(records(perf)) == {"invalid": 1}


def test_a_handler_that_logs_to_us_and_then_fails_harms_nothing(perf):
    program("""
        import logging
        log = perflog.get_logger("app")
        class Handler(logging.Handler):
            def emit(self, record):
                log.value("m", None)
                raise RuntimeError
        logging.getLogger().addHandler(Handler())
        log.value("m", None)
    """)
    assert lost(records(perf)) == {"invalid": 3}  # A handler that fails is tried twice.


@pytest.mark.parametrize("system", ["", "Arex", "../x", "a/b", "1a", "a.b", "a\n", "a" * 201, None])
def test_get_logger_refuses_a_bad_name(system):
    with pytest.raises(ValueError, match="cannot name a system"):
        perflog.get_logger(system)


def test_a_timer_measures_its_block_and_takes_late_parameters(perf):
    with perflog.get_logger("app").timer("m", params={"a-b": 1}, c=2) as timer:
        time.sleep(0.02)
        timer.params["state"] = "done"
        ended = datetime.now(timezone.utc)
    [record] = records(perf)
    assert record.params == {"a-b": "1", "c": "2", "state": "done"}
    assert record.value >= 0.02
    assert record.time >= ended


def test_a_timer_records_a_block_that_raises_and_starts_clean_again(perf):
    @perflog.get_logger("app").timer("m")
    def divide(by):
        """Its docstring."""
        return 6 / by

    with pytest.raises(ZeroDivisionError):
        divide(0)
    assert (divide(2), divide.__doc__) == (3, "Its docstring.")
    assert [record.params for record in records(perf)] == [{"error": "ZeroDivisionError"}, {}]


def test_a_timer_times_the_work_of_coroutines_and_generators(perf):
    timer = perflog.get_logger("app").timer("m")

    @timer
    async def wait(seconds):
        await asyncio.sleep(seconds)
        return seconds

    @timer
    def produce():
        yield time.sleep(0.02)

    @timer
    async def stream():
        yield await asyncio.sleep(0.02)

    async def together():
        assert [item async for item in stream()] == [None]
        async with timer:
            return await asyncio.gather(wait(0.06), wait(0.02))

    assert asyncio.run(together()) == [0.06, 0.02]
    assert list(produce()) == [None]
    seconds = [record.value for record in records(perf)]
    assert len(seconds) == 5
    assert all(took >= least for took, least in zip(seconds, [0.019, 0.019, 0.059, 0.059, 0.019]))


def test_a_buffer_is_written_without_being_asked_and_its_thread_then_ends(perf):
    program(
        """
        log = perflog.get_logger("app", buffered=True)
        for lines in (1, 2):
            log.value("m", 1)
            while threading.active_count() > 1:
                time.sleep(0.01)
            assert Path(sys.argv[1]).read_text().count("\\n") == lines
        os._exit(0)
        """,
        perf / "app.perflog",
    )


def test_a_buffer_is_written_in_batches(perf):
    writes = program("""
        def writes(): return int(Path("/proc/thread-self/io").read_text().split()[7])
        log = perflog.get_logger("app", buffered=True)
        before = writes()
        for number in range(5000): log.value("m", number)
        print(writes() - before)
    """)
    assert int(writes) < 20
    assert [record.value for record in records(perf)] == list(range(5000))


@pytest.mark.parametrize("switch", [None, "no", "maybe"])
def test_switched_off_nothing_is_created_or_started(tmp_path, switch):
    conf = write_arcconf(
        tmp_path / "arc.conf", enable_perflog_reporting=switch, perflogdir=tmp_path / "perf"
    )
    source = """
        for buffered in (False, True):
            log = perflog.get_logger("app", buffered=buffered)
            log.value("m", 1), log.timing("m", None), log.flush()
            with perflog.arex.scan_jobs(): pass
        assert threading.active_count() == 1
    """
    program(source, env={"ARC_CONFIG": str(conf)})
    assert list(tmp_path.iterdir()) == [conf]


def test_a_running_program_follows_the_switch(tmp_path, monkeypatch):
    assert (
        2 * perflog.internal.writing.switch.REREAD_AFTER < 10
    )  # A logger may ask just before a reading expires.
    for module in (perflog.internal.writing.switch, perflog.internal.writing.appender):
        monkeypatch.setattr(module, "REREAD_AFTER", 0.02)
    conf, perf = tmp_path / "arc.conf", tmp_path / "perf"
    monkeypatch.setenv("ARC_CONFIG", str(conf))
    log = perflog.get_logger("app")

    def is_written():
        before = len(records(perf))
        log.value("m", 1)
        return len(records(perf)) > before

    assert not is_written()
    write_arcconf(conf, perflogdir=perf)
    wait_for(is_written)
    write_arcconf(conf, perflogdir=perf, enable_perflog_reporting="no")
    wait_for(lambda: not is_written())


def test_a_relative_directory_stays_put_when_the_program_moves(tmp_path):
    source = """
        log = perflog.get_logger("app")
        perflog.internal.writing.switch.REREAD_AFTER = 0
        log.value("m", 1); os.mkdir("away"); os.chdir("away"); time.sleep(0.002); log.value("m", 2)
    """
    program(source, env={"PERFLOG_DIR": "./perf"}, cwd=tmp_path)
    assert len(records(tmp_path / "perf")) == 2


@pytest.mark.parametrize("umask", [0, 0o077])
def test_the_first_writer_creates_the_directory_whatever_its_umask(tmp_path, umask):
    perf = tmp_path / "log" / "perf"
    program("perflog.data.dtr_count(1)", env={"PERFLOG_DIR": str(perf)}, umask=umask)
    modes = [
        stat.S_IMODE(path.stat().st_mode) for path in (perf.parent, perf, perf / "data.perflog")
    ]
    assert modes == [0o755, 0o750, 0o640]


def test_logging_loads_only_the_standard_library_runs_nothing_and_asks_no_name_server(perf):
    program("""
        before = set(sys.modules)
        events = set()
        sys.addaudithook(lambda event, _: events.add(event))
        with perflog.backends.lrms_call("slurm", ["squeue"]): pass
        others = {name for name in set(sys.modules) - before if not name.startswith("perflog")}
        assert not [name for name in others if "site-packages" in repr(sys.modules[name])]
        assert not others & {"grp", "pwd", "socket", "subprocess"}
        assert not others & {"dataclasses", "datetime", "inspect"}  # Slow to import.
        assert not events & {"os.fork", "os.posix_spawn", "os.system"}
    """)
    assert len(records(perf)) == 1


def test_every_public_name_is_there():
    assert all(getattr(perflog, name) for name in perflog.__all__)
    assert set(perflog.__all__) <= set(dir(perflog))
    assert not hasattr(perflog, "get_loger")


@pytest.mark.parametrize("kind", ["threads", "tasks"])
def test_blocks_that_overlap_on_one_timer_each_get_their_own_duration(perf, monkeypatch, kind):
    monkeypatch.setattr(
        "perflog.internal.writing.timer.perf_counter", iter([0.0, 1.0, 10.0, 100.0]).__next__
    )
    timer = perflog.get_logger("app").timer("m")

    async def task():
        async with timer:
            await asyncio.sleep(0)

    async def tasks():
        await asyncio.gather(task(), task())

    entered, left = threading.Event(), threading.Event()

    def second():
        with timer:
            entered.set()
            left.wait()

    if kind == "tasks":
        asyncio.run(tasks())
    else:
        thread = threading.Thread(target=second)
        with timer:
            thread.start()
            entered.wait()
        left.set()
        thread.join()
    assert [record.value for record in records(perf)] == [10, 99]


def test_a_timer_may_stand_above_classmethod_and_staticmethod(perf):
    log = perflog.get_logger("app")

    class Scanner:
        @log.timer("class")
        @classmethod
        def name(cls):
            return cls.__name__

        @log.timer("static")
        @staticmethod
        def double(number):
            return 2 * number

    assert (Scanner.name(), Scanner().double(2)) == ("Scanner", 4)
    assert [(r.metric, r.params) for r in records(perf)] == [("class", {}), ("static", {})]
