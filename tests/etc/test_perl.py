"""The Perl logger's faults, and the provider's hook in other programs."""

import json
import os
import stat
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflog import read
from perflog.internal.records.line import format_rest
from tests.support.commands import ROOT

MODULES = ROOT / "etc/perl"
LOGGER = (
    "use Perflog::Logger; my $log = Perflog::Logger->new(directory => 'perf', system => 'app');"
)


def perl(directory, *arguments, **variables):
    command = ["perl", "-w", f"-I{MODULES}", *arguments]
    env = {**os.environ, **variables}
    result = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def facts(directory):
    return [(r.metric, r.params, r.value) for r in read(directory / "perf/app.perflog")]


def test_it_makes_its_directory_and_file_whatever_the_umask_and_layers(tmp_path):
    source = f"{LOGGER} umask 077; $log->timing('m', 1, k => \"\\xc3\\xb8\", no => undef) for 1, 2"
    perl(tmp_path, "-e", source, PERLIO=":utf8")
    assert facts(tmp_path) == [("m", {"k": "ø"}, 1)] * 2
    modes = [(tmp_path / name).stat().st_mode for name in ("perf", "perf/app.perflog")]
    assert list(map(stat.S_IMODE, modes)) == [0o750, 0o640]


def test_the_hosts_variables_are_left_alone(tmp_path):
    source = """
        open IN, '/proc/version'; <IN>; ($!, $?, $@, $_) = 5 .. 8;
        $log->timing('m', 1); print 0 + $!, $?, $@, $_, $.
    """
    assert perl(tmp_path, "-e", LOGGER + source) == "56781"


def test_what_cannot_be_written_is_counted(tmp_path):
    source = """
        $log->timing('m', $_) for undef, 'soon', '1.2.3', 9**9**9, -sin 9**9**9;
        $log->value('m', 1, 'parsecs'); $log->timing('', 1); $log->timing('m', 1, k => 'x' x 2**18);
        $log->timing('m', 2, k => "\\xff") for 1, 2;
    """
    perl(tmp_path, "-e", LOGGER + source)
    good = ("m", {"k": "\ufffd"}, 2)
    assert facts(tmp_path) == [good, ("recordslost", {"reason": "invalid"}, 8), good]


@pytest.mark.parametrize(
    "plant",
    [
        "symlink '../victim', 'perf/app.perflog'",
        "link 'victim', 'perf/app.perflog'",
        "system 'mkfifo', 'perf/app.perflog'",
        "chmod 0777, 'perf'",
    ],
)
def test_a_path_that_another_user_may_control_is_refused(tmp_path, plant):
    (tmp_path / "victim").touch()
    (tmp_path / "perf").mkdir(0o750)
    mend = "chmod 0750, 'perf'; unlink 'perf/app.perflog' if !-s 'perf/app.perflog'"
    perl(tmp_path, "-e", f"{LOGGER} {plant}; $log->timing('m', 1); {mend}; $log->timing('m', 2)")
    assert (tmp_path / "victim").read_bytes() == b""
    assert facts(tmp_path) == [("m", {}, 2), ("recordslost", {"reason": "unwritable"}, 1)]


_TEXT = st.text(st.sampled_from("%,;= -\n\x85\u2028ø") | st.characters(codec="utf-8"), max_size=6)
_RECORD = st.tuples(
    _TEXT.filter(bool),
    st.floats(-1e25, 1e25, allow_subnormal=False),
    st.sampled_from(["s", "count"]),
    st.dictionaries(_TEXT, _TEXT, max_size=2),
)


@settings(max_examples=15)
@given(st.lists(_RECORD, min_size=10, max_size=20))
def test_any_record_has_the_bytes_that_python_gives_it(tmp_path_factory, records):
    directory = tmp_path_factory.mktemp("perl")
    given = [[m, repr(v), u, *(t for pair in p.items() for t in pair)] for m, v, u, p in records]
    source = LOGGER + "use JSON::PP; $log->value(@$_) for @{ decode_json $ARGV[0] }"
    perl(directory, "-e", source, json.dumps(given))
    origin = (os.uname().nodename, None, "app", None, None)
    lines = (directory / "perf/app.perflog").read_bytes().splitlines(keepends=True)
    expected = [format_rest((*origin, m), p, v, u) for m, v, u, p in records]
    assert [line[27:].decode() for line in lines] == expected


def test_the_hook_is_inert_in_any_other_program(tmp_path):
    (tmp_path / "NotCEinfo.pl").write_text("""
        package CEInfo;
        sub timed { $_[1]->() }
        timed 'phase', sub { print join ' ', sort grep {/^[A-Z]/} keys %INC };
        print " $ENV{PERFLOG_INFOSYS_DIR}";
    """)
    said = perl(tmp_path, "-MPerflog::Provider", "NotCEinfo.pl", PERFLOG_INFOSYS_DIR="perf")
    assert said == "Perflog/Provider.pm perf" and not (tmp_path / "perf").exists()


def test_only_core_modules_are_loaded(tmp_path):
    (tmp_path / "CEinfo.pl").write_text("""
        my @loaded = map { s{/}{::}gr =~ s/\\.pm$//r } keys %INC;
        require Module::CoreList;
        print join ' ', sort grep { !Module::CoreList::is_core($_) } @loaded;
    """)
    said = perl(tmp_path, "-MPerflog::Provider", "CEinfo.pl", PERFLOG_INFOSYS_DIR="perf")
    ours = (path.relative_to(MODULES).with_suffix("") for path in MODULES.rglob("*.pm"))
    assert said.split() == sorted("::".join(path.parts) for path in ours)
