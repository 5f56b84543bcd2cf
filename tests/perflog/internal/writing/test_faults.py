"""Each fault is brought about for real, in a program of its own."""

import os
import signal
import subprocess
import time

import pytest

import perflog
from perflog.internal.records.line import TORN_MARK
from tests.perflog.written import lost, parse, program, python, records
from tests.support.commands import run, write_arcconf

both_ways = pytest.mark.parametrize("buffered", [False, True], ids=["write-through", "buffered"])


def values(found):
    return sorted(record.value for record in found if record.metric == "m")


@both_ways
@pytest.mark.parametrize("kind", ["threading.Thread", "get_context('fork').Process"])
def test_fifty_writers_rotated_meanwhile_write_each_record_once(perf, kind, buffered):
    source = f"""
        from multiprocessing import get_context
        log = perflog.get_logger("app", buffered={buffered})
        def work(first):
            for number in range(first, first + 300):
                log.value("m", number, filler="x" * (number % 300))
                if number % 100 == 50:  # Go on only when this file has been rotated.
                    log.flush()
                    seen = len(os.listdir(sys.argv[1]))
                    while len(os.listdir(sys.argv[1])) == seen and os.path.exists(sys.argv[2]):
                        time.sleep(0.005)
        workers = [{kind}(target=work, args=[first]) for first in range(0, 15000, 300)]
        for worker in workers: worker.start()
        for worker in workers: worker.join()
    """
    live = perf / "app.perflog"
    with subprocess.Popen(python(source, perf, live)) as writers:
        while writers.poll() is None:
            if live.exists():
                live.rename(f"{live}.{time.monotonic_ns()}")
            time.sleep(0.002)
    assert writers.returncode == 0
    assert len(list(perf.iterdir())) >= 3
    assert values(records(perf)) == list(range(15000))


def test_a_record_a_millisecond_after_a_rotation_goes_to_the_new_file(perf):
    log = perflog.get_logger("app")
    for number in range(20):
        log.value("m", number)
        assert values(records(perf)) == [number]
        (perf / "app.perflog").unlink()
        time.sleep(0.001)


def test_rotations_leave_no_descriptor_open(perf):
    log = perflog.get_logger("app")
    counts = []
    for number in range(20):
        log.value("m", number)
        counts.append(len(os.listdir("/proc/self/fd")))
        (perf / "app.perflog").unlink()
        time.sleep(0.001)
    assert counts[-1] <= counts[1]


def test_truncating_the_file_leaves_no_hole(perf):
    log = perflog.get_logger("app")
    log.value("m", 1)
    os.truncate(perf / "app.perflog", 0)
    log.value("m", 2)
    assert b"\0" not in (perf / "app.perflog").read_bytes()
    assert values(records(perf)) == [2]


def test_a_writer_paused_across_a_rotation_writes_to_the_rotated_file(perf):
    class Pause:  # Made into text after the path was checked, and before the write.
        def __str__(self):
            if not (perf / "rotated").exists():
                (perf / "app.perflog").rename(perf / "rotated")
            return "paused"

    perflog.get_logger("app").value("m", 1, k=Pause())
    assert values(records(perf / "rotated")) == [1]


def test_a_record_survives_kill_9(perf):
    program("perflog.get_logger('app').value('m', 1); os.kill(os.getpid(), 9)", status=-9)
    assert values(records(perf)) == [1]


@both_ways
def test_forks_while_another_thread_logs(perf, buffered):
    count = program(f"""
        log = perflog.get_logger("app", buffered={buffered})
        count, stop = 0, False
        def work():
            global count
            while not stop:
                log.value("m", count); log.value("bad", None); count += 1
                if count % 20 == 0: time.sleep(0.001)
        thread = threading.Thread(target=work); thread.start()
        for child in range(1, 31):
            if os.fork() == 0:
                log.value("m", -child); log.flush(); os._exit(0)
            assert os.wait()[1] == 0
        stop = True; thread.join(); print(count)
    """)
    found = records(perf)
    assert values(found) == list(range(-30, int(count)))
    assert lost(found) == {"invalid": int(count)}


@pytest.mark.parametrize("leave", ["sys.exit", "os._exit"])
def test_a_fork_with_a_full_buffer_writes_nothing_twice_however_both_leave(perf, leave):
    program(f"""
        log = perflog.get_logger("app", buffered=True)
        for number in range(500): log.value("m", number)
        if os.fork() == 0: log.value("m", 500)
        else: os.wait()
        {leave}(0)
    """)
    assert values(records(perf)) == list(range(501))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_buffered_records_of_a_pool_that_is_terminated_are_kept(perf, tmp_path, method):
    (tmp_path / "pool.py").write_text(f"""
import multiprocessing, perflog
log = perflog.get_logger("app", buffered=True)
def work(number): log.value("m", number)
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(2) as pool: pool.map(work, range(100))
""")
    subprocess.run([python("")[0], tmp_path / "pool.py"], check=True)
    assert values(records(perf)) == list(range(100))


@pytest.mark.parametrize("earlier", [0, 1])
def test_buffered_records_logged_during_exit_are_kept(perf, earlier):
    program(f"""
        import atexit
        log = perflog.get_logger("app", buffered=True)
        atexit.register(log.value, "m", 5)
        if {earlier}: log.value("m", 1)
    """)
    assert values(records(perf)) == [1] * earlier + [5]


@both_ways
def test_a_signal_handler_logs_in_the_middle_of_a_record(perf, buffered):
    counts = program(f"""
        import itertools
        log = perflog.get_logger("app", buffered={buffered})
        numbers, handled = itertools.count(), []
        def handler(*_):
            log.value("m", next(numbers)); log.flush(); handled.append(1)
            if len(handled) < 200: signal.setitimer(signal.ITIMER_REAL, 0.0003)
        signal.signal(signal.SIGALRM, handler)
        handler()
        while len(handled) < 200: log.value("m", next(numbers))
        print(next(numbers))
    """)
    assert values(records(perf)) == list(range(int(counts)))


@both_ways
@pytest.mark.parametrize("error", ["TimeoutError", "KeyError", "ValueError", "SystemExit"])
def test_what_a_signal_handler_raises_reaches_the_program_and_costs_no_record(
    perf, error, buffered
):
    count = program(f"""
        log = perflog.get_logger("app", buffered={buffered})
        log.value("first", 0, k="v")
        def handler(number, frame): raise {error}
        signal.signal(signal.SIGALRM, handler)
        count = 0
        # In Python 3.13, what is raised as a `while` jumps back escapes a `try` in the same frame.
        def keep_logging():
            global count
            while signal.getitimer(signal.ITIMER_REAL)[0]:
                count += 1
                log.value("m", count, k="v")
                log.value("done", count)
        for attempt in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0002 + attempt * 1e-6)
                keep_logging()
                time.sleep(0.2)
                sys.stderr.write("swallowed")
            except {error}:
                pass
    """)
    found = records(perf)
    written = values(found)
    assert (count, len(written), lost(found)) == ("", len(set(written)), {})
    assert {record.value for record in found if record.metric == "done"} <= set(written)


@both_ways
@pytest.mark.parametrize("short_by", [0, 1, 3, 9, 60])
def test_a_short_write_is_counted_and_the_next_record_is_readable(perf, buffered, short_by):
    program(
        f"""
        import resource
        log = perflog.get_logger("app", buffered={buffered})
        log.value("m", 1000, "B/s"); log.flush()
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        size = os.stat(sys.argv[1]).st_size * 2 - {short_by}
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        for number in (2000, 3000, 4000): log.value("m", number, "B/s")
        log.flush()
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        log.value("m", 5000, "B/s")
        """,
        perf / "app.perflog",
    )
    content = (perf / "app.perflog").read_bytes()
    found, rejected = parse(content)
    kept = [1000, 5000] if short_by else [1000, 2000, 5000]
    assert values(found) == kept
    assert sum(lost(found).values()) == 5 - len(kept)
    assert len(rejected) == content.count(TORN_MARK) == bool(short_by)


def test_a_line_that_another_process_tore_is_not_made_a_shorter_value(perf):
    log = perflog.get_logger("app")
    log.value("m", 1000, "B/s")
    file = perf / "app.perflog"
    os.truncate(file, file.stat().st_size - len("/s\n"))
    log.value("m", 2000, "B/s")
    found, rejected = parse(file.read_bytes())
    assert (values(found), len(rejected)) == ([2000], 1)


@both_ways
def test_a_directory_that_is_removed_is_made_again(perf, buffered):
    log = perflog.get_logger("app", buffered=buffered)
    for number in (1, 2):
        log.value("m", number)
        log.flush()
        assert values(records(perf)) == [number]
        (perf / "app.perflog").unlink()
        perf.rmdir()
        time.sleep(0.001)


def plant(kind, path, victim):
    if kind == "symlink":
        path.symlink_to(victim)
    elif kind == "dangling symlink":
        path.symlink_to(victim.with_name("created"))
    elif kind == "hard link":
        os.link(victim, path)
    elif kind == "FIFO":
        os.mkfifo(path)
    else:
        path.mkdir()


PLANTED = ["symlink", "dangling symlink", "hard link", "FIFO", "directory"]


@both_ways
@pytest.mark.parametrize("kind", PLANTED)
def test_what_is_planted_under_the_name_is_not_written_but_reported(
    perf, tmp_path, kind, buffered, caplog
):
    perf.mkdir(0o750)
    victim, path = tmp_path / "victim", perf / "app.perflog"
    victim.write_text("precious")
    plant(kind, path, victim)
    log = perflog.get_logger("app", buffered=buffered)
    log.value("m", 1)
    log.value("m", 2)
    log.flush()
    assert victim.read_text() == "precious"
    assert not (tmp_path / "created").exists()
    [message] = caplog.messages
    assert str(path) in message
    assert "remove" in message

    path.rename(tmp_path / "removed")
    log.value("m", 3)
    log.flush()
    assert (values(records(perf)), lost(records(perf))) == ([3], {"EPERM": 2})


@pytest.mark.parametrize("kind", PLANTED)
def test_the_commands_refuse_what_is_planted(perf, tmp_path, kind):
    perf.mkdir(0o750)
    (tmp_path / "victim").write_text("precious")
    plant(kind, perf / "app.perflog", tmp_path / "victim")
    for arguments in (["log", "app", "m", 1], ["status"]):
        assert f"{perf}/app.perflog" in run("perflog", *arguments, status=1).stderr
    assert (tmp_path / "victim").read_text() == "precious"


@pytest.mark.parametrize("mode", [0o770, 0o777, 0o1777])
def test_a_directory_that_others_can_write_to_is_not_used(perf, mode, caplog):
    perf.mkdir()
    perf.chmod(mode)
    log = perflog.get_logger("app")
    log.value("m", 1)
    assert list(perf.iterdir()) == []
    assert "chmod it to 0750" in caplog.text
    perf.chmod(0o750)
    log.value("m", 2)
    assert (values(records(perf)), lost(records(perf))) == ([2], {"EPERM": 1})


def test_a_directory_that_cannot_be_made_loses_records_until_it_can(tmp_path):
    source = """
        open("parent", "w").close()
        log = perflog.get_logger("app")
        log.value("m", 1); os.remove("parent"); log.value("m", 2)
    """
    program(source, env={"PERFLOG_DIR": "parent/perf"}, cwd=tmp_path)
    found = records(tmp_path / "parent" / "perf")
    assert (values(found), lost(found)) == ([2], {"ENOTDIR": 1})


@pytest.mark.parametrize("files", [1, 150])
def test_a_program_that_closes_every_descriptor_keeps_its_own_files_clean(perf, tmp_path, files):
    source = f"""
        log = perflog.get_logger("app")
        log.value("m", 1)
        os.closerange(3, 1000)
        mine = [os.open("mine", os.O_WRONLY | os.O_CREAT | os.O_APPEND) for _ in range({files})]
        if {files} > 1: time.sleep(0.002)
        log.value("m", 2)
        for descriptor in mine: os.write(descriptor, b".")
    """
    program(source, cwd=tmp_path)
    assert (tmp_path / "mine").read_text() == "." * files
    assert values(records(perf)) == [1, 2]


def test_a_program_out_of_descriptors_stays_switched_on_and_counts_its_losses(tmp_path):
    conf = write_arcconf(tmp_path / "arc.conf", perflogdir=tmp_path / "perf")
    source = """
        import resource
        log = perflog.get_logger("app")
        perflog.internal.writing.switch.REREAD_AFTER = 0
        perflog.get_logger("other").value("first", 1)
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        log.value("m", 1)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        log.value("m", 2)
    """
    program(source, env={"ARC_CONFIG": str(conf)})
    found = records(tmp_path / "perf")
    assert (values(found), lost(found)) == ([2], {"EMFILE": 1})


def test_a_fifo_as_the_configuration_hangs_nothing(tmp_path):
    os.mkfifo(tmp_path / "arc.conf")
    program("perflog.data.dtr_count(1)", env={"ARC_CONFIG": str(tmp_path / "arc.conf")})


def test_the_flushing_thread_leaves_signals_to_the_program(perf):
    source = """
        perflog.get_logger("app", buffered=True).value("m", 1)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)
        print(int(signal.sigwait([signal.SIGTERM])))
    """
    assert int(program(source)) == signal.SIGTERM


def test_a_report_does_not_deadlock_with_a_handler_that_logs_to_us(perf):
    perf.mkdir(0o750)
    (perf / "broken.perflog").mkdir()
    program("""
        import faulthandler, logging
        faulthandler.dump_traceback_later(60, exit=True)
        log, broken = (perflog.get_logger(name, buffered=True) for name in ("app", "broken"))
        emitting, reporting = threading.Event(), threading.Event()
        class Handler(logging.Handler):
            def filter(self, record):  # Runs just before the handler's lock is taken.
                if record.name == "perflog": reporting.set()
                return True
            def emit(self, record):
                emitting.set(); reporting.wait()
                log.value("m", 1); broken.flush()
        logging.getLogger().addHandler(Handler())
        threading.Thread(target=logging.warning, args=["busy"]).start()
        emitting.wait()
        broken.value("m", 1); broken.flush()
    """)
    assert values(records(perf / "app.perflog")) == [1, 1]


def test_logging_from_a_destructor_at_shutdown_does_not_wait_for_a_frozen_thread(perf):
    program("""
        import atexit
        log = perflog.get_logger("app", buffered=True)
        holding = threading.Event()
        def hold():
            with perflog.internal.writing.guest.exclusive(): holding.set(); time.sleep(1000)
        class Last:
            def __del__(self, log=log): log.value("m", 2)
        atexit.register(lambda: (wanted.set(), holding.wait()))
        wanted = threading.Event()
        threading.Thread(target=lambda: (wanted.wait(), hold()), daemon=True).start()
        log.value("m", 1)
        sys.last_value = Last()  # Among the first things that shutdown clears.
    """)
    assert values(records(perf)) == [1, 2]
