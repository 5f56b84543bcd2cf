"""What the host program's signal handler raises always reaches the program."""

import pytest

from perflog.internal.errors import InvalidValueError, checked
from tests.perflog.written import program
from tests.support.commands import write_arcconf

CALLS = {
    "plain": "log.timing('m', 0.1, a='b')",
    "converted values": "log.value('m', Fraction(1, 3), 'ms', params={1: Path('a', 'b')})",
    "invalid value": "log.value('m', None)",
    "timer": "with log.timer('m', params={'a': 1}): pass",
    "rotation": "log.timing('m', 0.1); rotate()",
    "full disk": "full_disk(); log.timing('m', 0.1)",
    "reading arc.conf": "switch._expires = 0; switch.settings()",
    "stats": "stats.count('c', Fraction(1)); stats.inc('g'); stats.timing('t', 1); stats.flush()",
    "job": "job.config('a', 'b', Path('c')); job.add('n'); job.commit()",
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_no_exception_of_a_signal_handler_is_lost(tmp_path, call):
    source = f"""
        import resource, warnings
        warnings.simplefilter("ignore", ResourceWarning)  # An interrupted `with open` gives one.
        from fractions import Fraction
        from perflog.internal.writing.switch import switch
        log, stats = perflog.get_logger("app"), perflog.stats.get("app", period=0)
        job = perflog.jobmon.open("1", "jobs")
        job._schedule = lambda: True  # Python itself can lose an exception as a thread ends.
        def rotate():
            if os.access("perf/app.perflog", os.F_OK): os.unlink("perf/app.perflog")
        def full_disk(): resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        def call():
            {call}
        class Timeout(Exception): pass
        def handler(*_):
            del _
            raised.append(kind())
            raise raised[0]
        # In Python 3.13, what is raised as a `while` jumps back escapes a `try` in the same frame.
        def keep_calling():
            while not raised: call()
        call()
        signal.signal(signal.SIGALRM, handler)
        for attempt, kind in enumerate([Timeout, TimeoutError, ValueError, RuntimeError] * 25):
            raised = []
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0002 + attempt * 1e-5)
                keep_calling()
                print("lost", kind)
            except kind:
                pass
        os._exit(sys.stdout.flush() or 0)
    """
    conf = write_arcconf(tmp_path / "arc.conf", perflogdir=tmp_path / "perf")
    assert program(source, env={"ARC_CONFIG": str(conf)}, cwd=tmp_path) == ""


@pytest.mark.parametrize(
    ("failures", "raised"),
    [
        ([TypeError, TypeError], InvalidValueError),
        ([TimeoutError, TimeoutError], TimeoutError),
        ([KeyError], KeyError),
        ([KeyError, TypeError, TypeError], KeyError),
        ([TypeError, KeyError, TypeError], KeyError),
    ],
)
def test_only_a_failure_that_repeats_is_blamed_on_the_value(failures, raised):
    def convert(remaining):
        for failure in remaining:
            raise failure

    with pytest.raises(raised):
        checked(convert, iter(failures))
